"""The public retrieval sets, with the questions that tools/retrieval_eval.py asks by default."""

import gzip
import json
from statistics import fmean

import pytest

from retrieval_eval import load_off_topic, load_queries
from wiki_pages import Wiki


@pytest.mark.parametrize(("name", "hit_rate"), [("scifact-en", 0.93), ("cmrc2018-zh", 0.98)])
def test_answers_are_found_and_most_off_topic_questions_get_none(
    shared_data, tmp_path, name, hit_rate
):
    folder = shared_data / "retrieval" / name
    wiki = Wiki(tmp_path)
    ids = {}
    with gzip.open(folder / "docs.jsonl.gz", "rt", encoding="utf-8") as lines:
        for number, doc in enumerate(map(json.loads, lines)):
            title = json.dumps(doc["title"], ensure_ascii=False)
            body = f"# {doc['title']}\n\n{doc['text']}\n"
            wiki.file(f"p{number}.md", f"---\ntype: Topic\ntitle: {title}\n---\n{body}")
            ids[f"p{number}"] = doc["id"]

    def served(query):
        return {ids[id_] for id_ in wiki.served(query.text)}

    assert fmean(bool(served(q) & q.relevant) for q in load_queries(folder)[:150]) >= hit_rate
    assert fmean(not served(query) for query in load_off_topic(folder)[::2]) >= 0.7
