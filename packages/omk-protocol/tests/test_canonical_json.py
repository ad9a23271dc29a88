import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_protocol import canonical_json, digest

text = st.text(st.characters(exclude_categories=()) | st.sampled_from('\ud83d\ude00\\"'))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | text,
    lambda child: st.lists(child) | st.dictionaries(st.text(), child),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ({"b": [1, {"d": None, "c": True}], "a": ()}, '{"a":[],"b":[1,{"c":true,"d":null}]}'),
        ({"\ufb33": 1, "😀": 2, "10": 3, "9": 4}, '{"10":3,"9":4,"😀":2,"\ufb33":1}'),
        ('é\u2028"\\\n\x00\x7f', '"é\u2028\\"\\\\\\n\\u0000\x7f"'),
        ("\udc80", '"\\udc80"'),
        ("\ud83d\ude00", '"😀"'),
        ([1.0, -0.0, 100.0, 0.5, -1.25], "[1,0,100,0.5,-1.25]"),
        ([1e16, 1e20, 1e21, 1.5e300], "[10000000000000000,100000000000000000000,1e+21,1.5e+300]"),
        ([1e-5, 1e-6, 1e-7, 5e-324], "[0.00001,0.000001,1e-7,5e-324]"),
        (2**64 + 1, "18446744073709551617"),
    ],
)
def test_each_value_has_one_spelling(value, spelling):
    assert canonical_json(value) == spelling.encode()


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], {1: 2}, b"x", {1}])
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="JSON"):
        canonical_json(value)


@given(values)
def test_a_value_keeps_its_meaning_and_its_digest_through_storage(value):
    stored = json.loads(json.dumps(value, indent=2))
    assert json.loads(canonical_json(value)) == stored
    assert digest(stored) == digest(value)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_no_float_loses_precision(number):
    assert float(canonical_json(number)) == number


@given(st.dictionaries(st.text(), values))
def test_key_order_does_not_change_a_digest(value):
    assert digest(dict(reversed(value.items()))) == digest(value)


def test_a_digest_is_sha256_over_the_domain_a_nul_and_the_json():
    assert digest({"a": 1}) == hashlib.sha256(b'{"a":1}').hexdigest()
    assert digest({"a": 1}, domain="d") == hashlib.sha256(b'd\0{"a":1}').hexdigest()
