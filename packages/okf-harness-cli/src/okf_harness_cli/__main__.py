from okf_harness_cli import main

raise SystemExit(main())
