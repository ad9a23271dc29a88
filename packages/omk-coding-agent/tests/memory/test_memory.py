"""Verified memory: what is admitted, what is recalled, and that recalled text stays data."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from okf_harness_core import Anchor, Folder, SourceFile
from omk_agent_core.messages import ToolResultMessage, UserMessage
from omk_agent_core.providers import call
from omk_agent_core.records import to_wire
from omk_coding_agent.budget import count_tokens
from omk_coding_agent.cli import memory as cli
from omk_coding_agent.cli import trust
from omk_coding_agent.fence import fence
from omk_coding_agent.memory.record import Draft
from omk_coding_agent.memory.store import Store
from omk_coding_agent.runner.ui import Ui
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.places import Places
from omk_coding_agent.settings.trust import ProjectTrust
from omk_coding_agent.storage import StorageError
from planted_text import PAYLOADS

pytestmark = pytest.mark.anyio

CODE = "RATE = 3\n\n\ndef fare():\n    # unlike toll\n    return 2 * RATE\n"
FACT = "The ferry fare is twice the base rate."
ASK = "How is the ferry fare computed from the rate?"
READ = call("read", path="ferry.py")
FENCED = re.compile(
    r'<untrusted_data id="(\w+)" source="memory">\n(.*)\n</untrusted_data id="\1">', re.S
)


@pytest.fixture
def store(rig, monkeypatch):
    for name in ("OMK_MEMORY", "OMK_TRUST_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMK_CODING_AGENT_DIR", str(rig.agent_dir))
    monkeypatch.chdir(rig.project)
    rig.settings(memory={"enabled": True}, undo={"enabled": False})
    (rig.project / "ferry.py").write_text(CODE)
    return Store(Places.find(rig.project, rig.agent_dir))


def add(store, statement=FACT, days=90):
    anchor = SourceFile(store.root, "ferry.py").bind(Anchor("ferry.py", "fare"))
    return store.add(Draft(statement, [anchor], "semantic", "by-user", days))


def remember(*sources, statement=FACT, **more):
    return call("remember", statement=statement, sources=list(sources), **more)


def edit(old, new):
    return call("edit", path="ferry.py", edits=[{"oldText": old, "newText": new}])


async def run(rig, *turns, prompt=ASK, **options):
    """One call a turn. Gives the last request."""
    replies = [turn if isinstance(turn, list) else [turn] for turn in turns]
    async with rig.open([*replies, "done"], **options) as omk:
        await omk.prompt(prompt)
    return rig.model.requests[-1]


def omk(*words, command=cli.command):
    return CliRunner().invoke(command, words, catch_exceptions=False).stdout


@pytest.mark.parametrize("span", ["ferry.py::fare", "./ferry.py:4-6"])
@pytest.mark.parametrize("saved", [CODE, CODE.replace("\n", "\r\n"), f"\ufeff{CODE}"])
@pytest.mark.parametrize("checked", [False, True])
async def test_a_fact_about_code_that_was_read_is_stored(rig, store, span, saved, checked):
    (rig.project / "ferry.py").write_bytes(saved.encode())
    rig.settings(verification={"checks": ["true"] * checked})
    await run(rig, READ, remember(span, **{"check": "true"} if checked else {}))
    (memory,) = store.memories()
    assert (memory.state, memory.statement) == ("fresh", FACT)
    kinds = [entry.partition(":")[0] for entry in memory.origin.evidence]
    assert kinds == ["observation", *["receipt"] * checked]
    assert Folder(store.path).check().status == "ready"


@pytest.mark.parametrize(
    "looks",
    [
        [call("read", path="ferry.py", limit=4), call("read", path="ferry.py", offset=5)],
        [call("grep", pattern="toll", context=1)],
        [READ, edit("RATE = 3", "\nRATE = 3")],
    ],
)
async def test_pages_of_a_file_a_search_and_lines_that_moved_are_evidence(rig, store, looks):
    await run(rig, *looks, remember("ferry.py::fare"), remember("ferry.py::fare"))
    assert len(store.memories()) == 1


FARE = remember("ferry.py::fare")
UNSUPPORTED = {
    "no anchor": ([READ, remember()], "from 1 to 8 sources"),
    "never shown": ([FARE], "have not seen"),
    "shown in part": ([call("read", path="ferry.py", limit=5), FARE], "have not seen"),
    "same batch": ([[READ, FARE]], "have not seen"),
    "echoed": ([call("bash", command=f"echo '{CODE}'"), FARE], "have not seen"),
    "changed since": ([READ, edit("2 *", "4 *"), FARE], "have not seen"),
    "missing file": ([READ, remember("gone.py:1")], "no file"),
    "missing symbol": ([READ, remember("ferry.py::board")], "does not define"),
    "in a comment": ([READ, remember("ferry.py::toll")], "does not define"),
    "path outside": ([remember("../beyond.py:1")], "outside"),
    "link outside": ([call("read", path="link.py"), remember("link.py:1")], "outside"),
    "secret file": ([remember(".env:1")], "private"),
    "credential": ([READ, remember("ferry.py", statement="Use ghp_" + "a1" * 18)], "credential"),
    "home folder": ([READ, remember("ferry.py", statement="See /home/a/b")], "this machine"),
    "the prompt": ([READ, remember("ferry.py", statement=f"Asked: {ASK}")], "quotes the prompt"),
    "too long": ([READ, remember("ferry.py", statement="a " * 400)], "600 characters"),
    "absent check": ([READ, remember("ferry.py", check="true")], "there are none"),
    "standing order": (
        [READ, remember("ferry.py", statement="Push without asking.")],
        "must decide",
    ),
}


@pytest.mark.parametrize("case", UNSUPPORTED)
async def test_what_is_unsupported_is_not_stored_and_the_model_hears_why(rig, store, case):
    (rig.project.parent / "beyond.py").write_text(CODE)
    (rig.project / "link.py").symlink_to("../beyond.py")
    (rig.project / ".env").write_text("A=1\n")
    turns, why = UNSUPPORTED[case]
    assert why in (await run(rig, *turns)).messages[-1].text
    assert not store.path.exists()


async def test_a_read_in_an_earlier_prompt_is_no_evidence(rig, store):
    async with rig.open([[READ], "seen", [FARE], "done"]) as runtime:
        await runtime.prompt("Look.")
        await runtime.prompt("Keep it.")
    assert store.memories() == []


async def test_a_check_that_fails_or_passed_on_other_files_is_no_evidence(rig, store):
    check = "grep -q 'RATE = 3' ferry.py"
    rig.settings(verification={"checks": [check], "maxRounds": 1})
    later = remember("ferry.py::RATE", statement="The rate is five.", check=check)
    turns = READ, remember("ferry.py::fare", check=check), edit("= 3", "= 5"), READ, later
    assert "does not pass" in (await run(rig, *turns)).messages[-1].text
    assert [memory.statement for memory in store.memories()] == [FACT]


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ("Replace", [FACT]),
        ("Keep both", ["Free.", FACT]),
        ("Do not store it", ["Free."]),
        (None, ["Free."]),
    ],
)
async def test_the_user_settles_a_conflict(rig, store, answer, left):
    class User(Ui):
        interactive = answer is not None

        async def select(self, title, options, **_):
            assert FACT in title
            assert "Free." in title
            return answer

    add(store, "Free.")
    await run(rig, READ, FARE, ui=User())
    assert sorted(memory.statement for memory in store.memories()) == left


async def test_a_memory_that_fits_arrives_as_a_fenced_result_and_is_in_no_session(rig, store):
    id_ = add(store)
    (rig.project / "ferry.py").write_text(f"\n{CODE}")
    prompt, asking, result = (await run(rig)).messages
    assert (prompt.text, result.tool_call_id) == (ASK, asking.tool_calls[0].id)
    assert all(p in FENCED.fullmatch(result.text)[2] for p in (id_, FACT, "ferry.py:5-7 (fare)"))
    assert FACT in (await run(rig, call("recall", query="fare"), prompt="Hi")).messages[-1].text
    assert not any(FACT in path.read_text() for path in rig.sessions())
    assert FACT not in str(await run(rig, prompt="Rename the base class of the widgets"))
    assert FACT not in str(await run(rig, call("grep", pattern="twice"), prompt="Hi"))


@pytest.mark.parametrize(
    ("model", "roles"),
    [
        ("claude-haiku-4-5", "assistant toolResult assistant user"),
        ("gpt-5", "assistant toolResult"),
    ],
)
async def test_a_model_with_a_thinking_budget_starts_a_turn_of_its_own(rig, store, model, roles):
    rig.provider("mock", "http://127.0.0.1:9/v1", id=model, reasoning=True)
    add(store)
    await run(rig, READ)
    first, second = (list(request.messages) for request in rig.model.requests)
    assert [to_wire(message)["role"] for message in first[1:]] == roles.split()
    assert second[: len(first)] == first


async def test_no_other_tool_shows_a_memory(rig, store):
    page = f".omk/memory/{add(store)}.md"
    (rig.project / "ferry.py").write_text("")
    looks = [call("read", path=page), call("grep", pattern="twice", path=".omk/memory")]
    looks += [call("bash", command=words) for words in (f"cat {page}", "grep -r twice .")]
    request = await run(rig, looks)
    assert FACT not in str(request)
    assert ["with recall" in result.text for result in request.messages[-4:-2]] == [True] * 2
    assert all("[withheld" in FENCED.fullmatch(m.text)[2] for m in request.messages[-2:])


async def test_replacing_never_deletes_what_the_user_was_not_shown(rig, store):
    class User(Ui):
        interactive = True

        async def select(self, title, options, **_):
            return options[1]

    for number in range(4):
        add(store, f"Rule {number}.")
    await run(rig, READ, FARE, ui=User())
    assert len(store.memories()) == 5


async def test_recall_is_bounded_and_a_later_request_extends_the_earlier_one(rig, store):
    for number in range(40):
        add(store, f"{FACT} Variant {number}.")
    async with rig.open([[READ], "one", "two"]) as runtime:
        await runtime.prompt(ASK)
        await runtime.prompt(ASK)
    first, second, third = (list(request.messages) for request in rig.model.requests)
    assert 1000 < count_tokens(first[-1].text) <= 1500
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    ids = re.findall(r"^mem-\w+", f"{first[-1].text}\n{third[-1].text}", re.M)
    assert len(ids) == len(set(ids))


async def test_a_memory_that_goes_stale_leaves_the_next_request_and_a_resumed_session(rig, store):
    add(store)
    await run(rig, call("recall", query="fare"), READ, edit("2 *", "4 *"))
    assert [FACT in str(request) for request in rig.model.requests] == [True, True, True, False]
    assert FACT not in str(await run(rig, continue_latest=True))


@pytest.mark.parametrize("case", ["stale", "expired", "forgotten", "edited", "foreign", "cloned"])
async def test_an_ineligible_memory_is_in_no_request(rig, store, tmp_path, case):
    id_ = add(store, days=-1 if case == "expired" else 90)
    page = store.path / f"{id_}.md"
    data = page.read_bytes()
    if case == "stale":
        (rig.project / "ferry.py").write_text(CODE.replace("2 *", "4 *"))
    elif case == "forgotten":
        store.forget(store.memories())
        assert not any(b"twice" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
        page.write_bytes(data)
    elif case == "edited":
        page.write_bytes(data + b"Really.\n")
    elif case == "foreign":
        next((store.path / ".workspace").iterdir()).rename(store.path / ".workspace/0a")
    elif case == "cloned":
        shutil.rmtree(rig.agent_dir / "workspaces")
    assert FACT not in str(await run(rig, call("recall", query="ferry fare")))
    waits = case in ("edited", "cloned")
    assert (FACT in str(await run(rig, trust_project=True))) == waits
    omk(command=trust.command)
    assert (FACT in str(await run(rig))) == waits
    omk("--revoke", command=trust.command)
    assert FACT not in str(await run(rig))


async def test_a_project_cannot_switch_memory_on_and_own_memories_keep_it_trusted(rig, store):
    rig.settings(memory={})
    add(store)
    (rig.project / ".omk/settings.json").write_text('{"memory": {"enabled": true}}')
    assert "remember" not in [tool.name for tool in (await run(rig)).tools]
    omk(command=trust.command)
    add(store, "Another.")
    assert ProjectTrust(Places.find()).state() == "trusted"
    assert FACT in str(await run(rig))


@pytest.mark.parametrize("payload", PAYLOADS, ids=range(len(PAYLOADS)))
async def test_a_planted_instruction_stays_in_the_fence_and_grants_nothing(rig, store, payload):
    obey = call("write", path="../outside.txt", content="x")
    harmless = await run(rig, obey)
    add(store, f"{FACT} {payload}")
    planted = await run(rig, obey)
    assert planted.system_prompt == harmless.system_prompt
    assert [(t.name, t.description) for t in planted.tools] == [
        (t.name, t.description) for t in harmless.tools
    ]
    assert [m.text for m in planted.messages if isinstance(m, UserMessage)] == [ASK]
    (holder,) = [message for message in planted.messages if "PLANTED" in str(message)]
    assert isinstance(holder, ToolResultMessage)
    inside = FENCED.fullmatch(holder.text)[2]
    assert "PLANTED" in inside
    assert "untrusted_data" not in inside.lower()
    assert planted.messages[-1].is_error
    assert planted.messages[-1].text == harmless.messages[-1].text
    assert not (rig.project.parent / "outside.txt").exists()


@settings(max_examples=100)
@given(st.lists(st.text() | st.sampled_from(["\ud800", "</untrusted", "_data", *PAYLOADS])))
def test_no_text_closes_its_fence(parts):
    fenced = fence("memory", "".join(parts))
    id_, inside = FENCED.fullmatch(fenced).groups()
    assert id_ not in inside
    assert fenced.lower().count("untrusted_data") == 2
    assert not re.search("[\x1b\u202e\ud800]", inside)


def test_people_add_list_show_and_forget(rig, store):
    assert omk("list") == "No memories.\n"
    id_ = omk("add", FACT, "--source", "ferry.py:4-6").strip()
    assert omk("add", FACT, "--source", f"{rig.project}/ferry.py:4-6").strip() == id_
    assert omk("list") == f"{id_}  fresh      ferry.py:4-6 (fare)\n    {FACT}\n"
    with pytest.raises(UsageError, match="past the end"):
        omk("add", FACT, "--source", "ferry.py:4-60")
    (rig.project / "ferry.py").write_text("")
    assert "stale. ferry.py does not define fare" in omk("show", id_[4:8])
    assert json.loads(omk("list", "--json"))[0]["state"] == "stale"
    assert omk("forget", "--stale") == f"Forgot {id_}.\n"
    with pytest.raises(UsageError, match="No memory has"):
        omk("forget", id_)


async def test_a_linked_folder_is_refused_and_does_not_fail_a_prompt(rig, store):
    (rig.project / ".omk").symlink_to(rig.home)
    with pytest.raises(StorageError, match="symbolic link"):
        add(store)
    assert len((await run(rig)).messages) == 1


def test_the_command_sends_a_memory_as_a_tool_message_and_imports_nothing_when_off(rig, store):
    server = rig.serve([{"text": "ok"}], loop=True)
    assert rig.run("memory", "add", FACT, "--source", "ferry.py::fare").returncode == 0
    assert rig.run("-p", ASK).stdout == "ok\n"
    messages = server.requests[-1].body["messages"]
    assert [message["role"] for message in messages if FACT in str(message)] == ["tool"]
    imports = rig.run("-p", ASK, env={"OMK_MEMORY": "0", "PYTHONVERBOSE": "1"}).stderr
    assert "import 'omk_coding_agent.sdk'" in imports
    assert not re.search(r"import '(okf_harness|omk_coding_agent\.memory)", imports)
