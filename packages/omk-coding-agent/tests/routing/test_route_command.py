import json

from omk_rig import json_lines


def test_a_prompt_gets_its_verdict(rig):
    answer = json.loads(rig.run("route", "review my zanzibar branch", "--json").stdout)
    assert (answer["taskClass"], answer["level"]) == ("review", "high")
    assert "cue:review" in answer["reasons"]
    assert "zanzibar" not in str(answer)
    assert rig.run("route", "--after", "plan", "go", "on").stdout.startswith("plan: think xhigh")


def test_each_input_line_is_answered_on_its_own(rig):
    questions = [
        {"prompt": "it crashes \ud800", "id": 1},
        {"prompt": "try again"},
        {"prompt": "try again", "history": ["refactor"]},
        {"prompt": 3},
        [],
        {"prompt": ""},
    ]
    done = rig.run("route", stdin="\ufeff" + "\r\n\r\n".join(map(json.dumps, questions)))
    answers = json_lines(done.stdout)
    classes = [answer.get("taskClass") for answer in answers]
    assert classes == ["debug", "trivial", "refactor", None, None, "trivial"]
    assert answers[3]["error"].startswith("Line 7: Expected `str`")
    assert done.returncode == 1


def test_compiling_without_feedback_says_how_to_get_some(rig):
    done = rig.run("route", "--compile-bias")
    assert done.returncode == 1
    assert "reasoningRouterLearning.enabled" in done.stderr


def test_the_flag_routes_a_headless_run_and_a_plain_run_loads_no_classifier(rig):
    rig.serve([{"text": "ok"}], loop=True, reasoning=True)
    traced = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "routing.classifier" not in rig.run("-p", "it crashes", env=traced).stderr
    done = rig.run("--mode", "json", "--thinking", "auto", "-p", "it crashes", env=traced)
    assert "routing.classifier" in done.stderr
    assert {"type": "thinking_level_changed", "level": "high"} in json_lines(done.stdout)
