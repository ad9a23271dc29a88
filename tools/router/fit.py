"""Fit the router's weights on the model-labelled prompts beside this script.

    uv run --with scikit-learn tools/router/fit.py CANDIDATE.json
    uv run --with scikit-learn tools/router/fit.py --cross-validate

It reads `cues.txt` and `prompts/` only.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from pathlib import Path

import numpy
from labelled import HERE, read_prompts
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from omk_agent_core.records import to_wire
from omk_coding_agent.routing.classifier import FOLLOW_UP, classify
from omk_coding_agent.routing.cues import Lexicon
from omk_coding_agent.routing.features import extract
from omk_coding_agent.routing.text import is_unspaced, words_of
from omk_coding_agent.routing.weights import ZERO, Weights

INVERSE_PENALTY = 0.5
WORDLESS_WEIGHT = 0.2
"""Each prompt is also learnt without its wording, as one in an unseen language would arrive."""
THINNED_LEXICONS = 8
"""And with half the cues gone. They were written from these prompts, so a fresh one holds fewer."""
SMALLEST_WEIGHT = 0.04
FOLDS = 5
TASKLESS = ("trivial", FOLLOW_UP)
TASKLESS_WEIGHT, VARIANT_WEIGHT = 0.5, 0.3
OPENINGS = "hey,|ok so|thanks! now|yo|hi!|quick one:|sorry,|ugh|cool.|hola,|привет,|你好，".split(
    "|"
)
CLOSINGS = "thx|thanks!|pls|lol|asap|when you get a sec|cheers|ok?|gracias|спасибо|谢谢".split("|")
PASTES = ("```\ntotal = add(a, b)\n```", "```diff\n-a = 1\n+a = 2\n```", "return total;")


def build_lexicon(prompts):
    concepts, english = {}, {}
    for block in (HERE / "cues.txt").read_text(encoding="utf-8").split("\n[")[1:]:
        concept, _, body = block.partition("]\n")
        for number, line in enumerate(body.splitlines()):
            for written in line.split():
                cue = " ".join(words_of(written))
                shortest = 5 if cue[-1] < "\u0590" else 4 if cue[-1] < "\u0900" else 3
                is_stem = written[-1] == "*" or (len(cue) >= shortest and written[-1] != "$")
                ending = "" if is_stem or is_unspaced(cue[-1]) else " "
                concepts.setdefault(cue + ending, concept)
                if number == 0 and len(cue) >= 6 and cue.isalpha():
                    english[cue + ending] = concept
    real_words = {f"{word} " for prompt, _ in prompts for word in set(words_of(prompt))}
    beginnings = {word[:end] for word in real_words for end in range(len(word) + 1)}
    for cue, concept in english.items():
        for slip in misspellings(cue.rstrip()):
            slip += " " if cue.endswith(" ") or len(slip) < 6 else ""
            if slip not in beginnings or cue.startswith(slip):
                concepts.setdefault(slip, concept)
    lengths = defaultdict(set)
    for cue in concepts:
        lengths[cue[:2]] |= {len(cue), 1}
    return Lexicon(concepts, {head: sorted(each, reverse=True) for head, each in lengths.items()})


def misspellings(word):
    """With an inner letter dropped, or two letters swapped."""
    for index in range(1, len(word) - 1):
        yield word[:index] + word[index + 1 :]
        yield word[:index] + word[index + 1] + word[index] + word[index + 2 :]


def with_variants(prompts):
    """Each prompt with its weight, and each task once more among words that say nothing of it."""
    chance = random.Random(0)
    for prompt, label in prompts:
        if label in TASKLESS:
            yield prompt, label, TASKLESS_WEIGHT
            continue
        yield prompt, label, 1
        if "\n" not in prompt:
            opened = f"{chance.choice(OPENINGS)} {prompt}"
            closed = f"{prompt}, {chance.choice(CLOSINGS)}"
            pasted = "\n".join(chance.sample([prompt, chance.choice(PASTES)], 2))
            yield chance.choice([opened, opened, closed, pasted]), label, VARIANT_WEIGHT


def row_of(prompt, lexicon):
    features = extract(prompt, lexicon)
    general = {f"g{name}": value for name, value in features.general.items()}
    return general | {f"w{name}": features.wording_value for name in sorted(features.wording)}


def fit(prompts):
    lexicon, chance = build_lexicon(prompts), random.Random(0)
    cues = list(lexicon.concepts.items())
    thinned = [
        Lexicon(dict(chance.sample(cues, len(cues) // 2)), lexicon.lengths)
        for _ in range(THINNED_LEXICONS)
    ]
    rows, labels, importance = [], [], []
    for prompt, label, weight in with_variants(prompts):
        whole = row_of(prompt, lexicon)
        wordless = {name: value for name, value in whole.items() if name[0] == "g"}
        rows += [whole, row_of(prompt, chance.choice(thinned)), wordless]
        labels += [label] * 3
        importance += [weight, weight, weight * WORDLESS_WEIGHT]
    vectorizer = DictVectorizer()
    model = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, max_iter=500)
    model.fit(vectorizer.fit_transform(rows), labels, sample_weight=importance)
    step = round(float(numpy.abs(model.coef_).max()) / 126, 5)
    tables = {"g": {}, "w": {}}
    for name, column in zip(vectorizer.feature_names_, model.coef_.T, strict=True):
        if numpy.abs(column).max() >= SMALLEST_WEIGHT:
            tables[name[0]][name[1:]] = bytes(round(each / step) + ZERO for each in column).hex()
    return Weights(model.classes_.tolist(), step, lexicon, tables["g"], tables["w"])


def cross_validate(prompts):
    shuffled = random.Random(0).sample(prompts, len(prompts))
    mistakes = Counter()
    for fold in range(FOLDS):
        weights = fit([each for index, each in enumerate(shuffled) if index % FOLDS != fold])
        for prompt, label in shuffled[fold::FOLDS]:
            answer = classify(prompt, weights=weights).task_class
            if answer != ("trivial" if label == FOLLOW_UP else label):
                mistakes[label] += 1
                print(f"{label} taken for {answer}: {prompt[:100]!r}")
    print(f"{1 - mistakes.total() / len(prompts):.1%} of {len(prompts)}; wrong: {dict(mistakes)}")


def main():
    parser = argparse.ArgumentParser(description="Fit the router's weights.")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("output", nargs="?", type=Path)
    choice.add_argument("--cross-validate", action="store_true")
    arguments = parser.parse_args()
    prompts = read_prompts(HERE / "prompts")
    if arguments.cross_validate:
        cross_validate(prompts)
    else:
        text = json.dumps(to_wire(fit(prompts)), ensure_ascii=False, separators=(",", ":"))
        arguments.output.write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
