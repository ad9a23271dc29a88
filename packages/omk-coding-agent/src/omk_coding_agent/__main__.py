from omk_coding_agent.cli import main

main()
