import hashlib
import json
from contextlib import closing

import pytest

from omk_coding_agent.journal import GENESIS, BrokenChainError, Journal, read_chain, verify
from omk_coding_agent.storage import WriteError
from session_samples import full_disk, lines_of


def extend(path, *records):
    with closing(Journal(path, read_chain(path))) as journal:
        for record in records:
            journal.append(record)
    return path


@pytest.fixture
def path(tmp_path):
    return extend(tmp_path / "journal", {"n": 1, "a": {"hash": "é"}}, {"n": 2}, {"n": 3})


def test_a_hash_covers_the_canonical_record_and_the_hash_before_it(path):
    previous = GENESIS
    for seq, record in enumerate(lines_of(extend(path, {"n": 4}))):
        stored = record.pop("hash")
        canonical = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        assert (record["seq"], record["prevHash"]) == (seq, previous)
        assert stored == (previous := hashlib.sha256(canonical.encode()).hexdigest())


def test_a_change_to_any_byte_is_noticed(path):
    data = path.read_bytes()
    for index in range(data.rindex(b"\n", 0, -1)):
        changed = data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]
        with pytest.raises(BrokenChainError):
            verify(changed, path)


@pytest.mark.parametrize("order", [(0, 2), (1, 0, 2), (0, 1, 1, 2), (1, 2)])
def test_a_lost_moved_or_repeated_line_is_noticed(path, order):
    lines = path.read_bytes().splitlines(keepends=True)
    with pytest.raises(BrokenChainError, match="does not follow"):
        verify(b"".join(lines[index] for index in order), path)


def test_a_journal_cut_at_any_byte_goes_on(path):
    data = path.read_bytes()
    for size in range(0, len(data), 7):
        path.write_bytes(data[:size])
        whole = data[: size + 1].count(b"\n")
        records = read_chain(extend(path, {"n": 9})).records
        assert [record["n"] for record in records] == [*range(1, whole + 1), 9]


def test_crlf_a_bom_and_lone_surrogates_do_not_break_the_chain(path):
    extend(path, {"text": "\ud83d é"})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_chain(extend(path, {})).records[3]["text"] == "\ud83d é"


def test_the_chain_holds_across_a_full_disk(path):
    with closing(Journal(path, read_chain(path))) as journal:
        with full_disk(room=9), pytest.raises(WriteError):
            journal.append({"n": 4})
        journal.append({"n": 5})
    assert [record["n"] for record in read_chain(path).records] == [1, 2, 3, 4, 5]
