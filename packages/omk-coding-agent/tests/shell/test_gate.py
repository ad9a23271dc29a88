"""Dangerous commands here are only ever classified, never run."""

import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_coding_agent.permissions import Answer, DeniedError, Permissions
from omk_coding_agent.tools.shell.gate import classify, pass_gate
from omk_coding_agent.tools.shell.read_only import is_read_only

HOME = Path("/home/me")
WORK = HOME / "src/app"

CAUGHT = {
    "fs.rm_root": [
        "rm -rf /",
        "rm -r -f /*",
        "/bin/rm --recursive --force //",
        "\\rm -fR /usr/..",
        "r'm' -rf \"/\"",
        "$'\\x72m' -rf /",
        "rm > /dev/null -rf /",
        "true && rm 2> /dev/null -rf /",
        "rm \\\n  -rf /",
        "cd / && rm -rf *",
        "d=/; rm -rf $d",
        "c='rm -rf /'; $c",
        "echo 'rm -rf /' | sh",
        "bash <<EOF\nrm -rf /\nEOF",
        "cd x && sh <<'EOF'\nrm -rf /\nEOF",
        "sh <<< 'rm -rf /'",
        'bash -c "true\nrm -rf /"',
        "cat <<EOF\n$(rm -rf /)\nEOF",
        "find . -exec rm -rf / \\;",
        "rm -rf /\nif then ((",
    ],
    "fs.rm_home": [
        "rm -rf ~",
        'rm -rf "$HOME"/',
        "rm -rf ${HOME:?}/*",
        "rm -r /home/me",
        "rm -rf ../..",
        "cd; rm -rf .",
        "HOME=/x true; rm -rf $HOME",
    ],
    "fs.mkfs": ["mkfs.ext4 /dev/sdz", "mkfs -t ext4 /dev/sdz"],
    "fs.device_write": ["dd if=a of=/dev/sdz", "cat a > /dev/nvme9n1"],
    "process.fork_bomb": [":(){ :|:& };:", "f() { f | f & }; f"],
    "fs.rm_workspace": [
        "rm -rf .",
        "rm -rf ./*",
        "rm -rf ..",
        'rm -rf "$(pwd)"',
        "rm -rf $PWD",
        "rm -rf .git",
        "(cd build && make); rm -rf *",
    ],
    "fs.rm_other_home": ["rm -rf /home/you", "rm -rf ~you", "rm -rf /root"],
    "fs.find_delete": ["find . -name '*.py' -delete"],
    "git.reset": ["git reset --hard", "git -C sub -c a=b reset HEAD~ --hard"],
    "git.restore": ["git restore a.py", "git restore -SW ."],
    "git.checkout": ["git checkout .", "git checkout HEAD -- .", "git checkout -f main"],
    "git.clean": ["git clean -fd", "git clean -x --force"],
    "git.stash": ["git stash", "git stash -u", "git stash clear"],
    "git.force_push": ["git push -f", "git push --force-with-lease=a:b", "git push origin +main"],
    "git.no_verify": ["git commit --no-verify", "git commit -nm x", "git push --no-verify"],
    "privilege.escalation": ["sudo ls", "su -c id", "echo x | doas tee /etc/x"],
}
HARMLESS = [
    "rm -rf build node_modules/* ~/.cache/x /tmp/x *.pyc",
    "cd build && rm -rf *",
    'cd "$DIR" && rm -rf .',
    "(cd / && ls); rm -rf home",
    'rm -rf "$DIR"/x ""',
    "rm -f *",
    "echo 'rm -rf /'; grep -r sudo . # rm -rf /",
    "cat > notes <<'EOF'\nrm -rf /\n$(sudo x)\nEOF",
    "git commit -m 'never git reset --hard' -m -n",
    "git commit -mnew",
    "git reset HEAD~; git restore --staged a; git checkout -b fix; git clean -nd",
    "git stash pop; git stash list; git push -u origin fix --follow-tags",
    "dd if=/dev/zero of=/dev/null; echo > /dev/stderr 2>&1",
    "command -v sudo",
    "walk() { if [ -d $1 ]; then walk $1/x | sort; fi; }",
    "",
]
WRAPPERS = [
    "{}",
    "true && {}",
    "ls | {}",
    "({})",
    "{{ {}; }}",
    'echo "$({})"',
    "x=$({})",
    "cat <({})",
    "if true; then {}; fi",
    "for i in 1; do {}; done",
    "f() {{ {}; }}",
    "bash -lc {quoted}",
    "sh -e -c {quoted}",
    "eval {quoted}",
    "trap {quoted} EXIT",
]
PREFIXES = ["A=1", "env -u X B=2", "nice -n 5", "timeout -s KILL 5", "nohup", "xargs -rn 1", "time"]


def rules(source):
    return [finding.rule for finding in classify(source, WORK, HOME)]


@pytest.mark.parametrize("rule", CAUGHT)
def test_dangerous_commands_are_caught_however_they_are_spelt(rule):
    assert {source: set(rules(source)) for source in CAUGHT[rule]} == {
        source: {rule} for source in CAUGHT[rule]
    }


def test_harmless_commands_pass_even_if_they_mention_dangerous_ones():
    assert {source: rules(source) for source in HARMLESS if rules(source)} == {}


@given(st.sampled_from(PREFIXES), st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_no_nesting_of_wrappers_hides_a_command(prefix, wrappers):
    source = f"{prefix} git reset --hard"
    for wrapper in wrappers:
        source = wrapper.format(f" {source} ", quoted=shlex.quote(source))
    assert "git.reset" in rules(source)
    assert not is_read_only(source)


@given(st.lists(st.sampled_from([*"'\"`$(){}|&;<>\\\n =é\ud800", "rm", "sh -c", "git", "EOF"])))
def test_any_text_is_classified_without_an_error(pieces):
    source = "".join(pieces)
    assert isinstance(rules(source), list)
    assert is_read_only(source) in (True, False)


def test_scripts_that_nest_or_grow_without_end_are_refused_and_long_ones_are_not():
    assert rules("eval " * 40 + "ls") == ["shell.too_deep"]
    assert rules("a='eval $a; eval $a'; eval $a") == ["shell.too_deep"]
    assert rules("a=xx; " + "a=$a$a; " * 60) == []
    assert rules("ls && " * 5000 + "git stash") == ["git.stash"]


@pytest.mark.anyio
async def test_a_block_yields_to_nothing_and_assume_yes_passes_only_confirms():
    with pytest.raises(DeniedError, match=r"^\[fs.rm_root\] "):
        await pass_gate("rm -rf /", WORK, Permissions(["command"]), assume_yes=True)
    with pytest.raises(DeniedError, match=r"^\[privilege.escalation\] "):
        await pass_gate("sudo ls", WORK, Permissions(), assume_yes=True)
    with pytest.raises(DeniedError, match=r"^\[git.reset\] .*--allow 'command:git reset --hard'"):
        await pass_gate("git reset --hard", WORK, Permissions(), assume_yes=False)
    await pass_gate("git reset --hard", WORK, Permissions(), assume_yes=True)


@pytest.mark.anyio
async def test_rules_and_answers_apply_to_each_simple_command():
    asked = []

    async def approver(ask):
        asked.append(ask.rule)
        return Answer("once")

    permissions = Permissions(["command:git stash*"], ["command:npm publish*"], approver=approver)
    await pass_gate("git stash && git clean -fd", WORK, permissions, assume_yes=False)
    assert asked == ["command:git clean -fd"]
    with pytest.raises(DeniedError, match="settings deny"):
        await pass_gate("cd x && env A=1 npm publish", WORK, permissions, assume_yes=True)


@pytest.mark.anyio
async def test_the_gate_stands_before_the_tool_and_the_users_commands_with_the_sandbox_off(rig):
    rig.open(deny=["command:touch *"])
    assert (await rig.fails("touch ran")).startswith("[command] ")
    with pytest.raises(DeniedError, match="settings deny"):
        await rig.shell.run("touch ran")
    assert not (rig.workspace / "ran").exists()


def test_commands_that_only_read_are_recognised():
    readers = [
        "ls -la src | head -20",
        "cd src && grep -rn 'a > b' . 2>/dev/null | sort -u | uniq -c",
        "git status --short; git -C sub diff HEAD~ 2>&1; git branch -a",
        "find . -name '*.py' | xargs wc -l",
        "sed -n '10,20p' a.py",
        'for f in *.py; do echo "$f"; wc -l < "$f"; done',
        "cat $(git ls-files) || true",
        "[ -f a ] && timeout 5 sleep 0.5",
    ]
    assert [source for source in readers if not is_read_only(source)] == []


def test_in_doubt_a_command_is_a_writer():
    writers = [
        "echo a > b",
        "ls >> b",
        "ls &> b",
        "ls >& b",
        "cat a | tee b",
        "cat $(touch b)",
        "sleep 5 &",
        "./ls",
        "$cmd",
        "PATH=. ls",
        "sed -i s/a/b/ f",
        "sed -n 'w out' f",
        "sort -ro b a",
        "sort $options a",
        "uniq a b",
        "find . -delete",
        "find . -fprint b",
        "ls | xargs rm",
        "rg --pre ./x a",
        "git branch new",
        "git diff --output=b",
        "git -c core.pager=x log",
        "ls() { touch b; }; ls",
        "python -c 'print(1)'",
        "ls 'unclosed",
    ]
    assert [source for source in writers if is_read_only(source)] == []
