"""Reading YAML and JSON, with lines, and choosing the files."""

import json
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from provider.kube.documents import keys_of, line_of
from provider.kube.manifests import Manifests, read_files
from provider.kube.yaml_documents import dump_documents, load_documents, read_documents
from provider.model.errors import FileError

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e18, 1e18) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)
DOCUMENTS = st.lists(st.dictionaries(st.text(), VALUES, max_size=3), min_size=1, max_size=3)


@given(DOCUMENTS, st.sampled_from(["", "\n", "\r\n"]), st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_json_values_in_a_row_read_back(documents, between, escaped, indent):
    text = between.join(json.dumps(each, ensure_ascii=escaped, indent=indent) for each in documents)

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert load_documents(text.encode(encoding), "f") == documents


@given(DOCUMENTS)
def test_yaml_reads_back(documents):
    assert load_documents(dump_documents(documents), "f") == documents


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": "\\ud83d\\ude80 \\/ \\ud83d", "b": 1e3}', {"a": "🚀 / \ufffd", "b": 1000.0}),
        (
            "{a: 1:30, b: 2026-01-01, 3: =, true: !!str 4, c: !!int '5'}",
            {"a": "1:30", "b": "2026-01-01", "3": "=", "true": "4", "c": 5},
        ),
        ("a: 99999999999999999999", {"a": 1e20}),
        (
            "a: &a {k: 1, l: 1}\nb: {k: 2, <<: [*a, {l: 3, m: <<}], '<<': 1}",
            {"a": {"k": 1, "l": 1}, "b": {"k": 2, "l": 1, "m": "<<", "<<": 1}},
        ),
        ("a: [1]\na: [1]", {"a": [1]}),
    ],
)
def test_values_are_read_as_kubernetes_reads_them(text, value):
    assert load_documents(text, "f") == [value]


def chain(link, length):
    return "a0: &a0 {k: 1}\n" + "".join(f"a{n}: &a{n} {link.replace('@', f'*a{n - 1}')}\n" for n in range(1, length))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: !!bool x", 2, "'x' is no !!bool"),
        ("a: 1\nb: !!int ''", 2, "is no !!int"),
        ("a: 1\nb: !!float x", 2, "is no !!float"),
        ("a: 1\nb: !Ref x", 2, "the tag !Ref"),
        ("a: 1\nb: !!set {x}", 2, "the tag !!set"),
        ("a: 1\nb: " + "9" * 5000, 2, "cannot store"),
        ("a: 1\nb: 0x" + "f" * 5000, 2, "cannot store"),
        ("a: 1\nb: 1.0e+999", 2, "cannot store"),
        ('{"a": 1,\n"b": ' + "9" * 5000 + "}", 2, "cannot store"),
        ('{"a": 1,\n"b": NaN}', 2, "cannot store"),
        ('{"a": 1,\n"a": 2}', 2, "stands twice"),
        ('{"a": 1}\n{"a": 2}\n{"a": }', 3, "not valid JSON"),
        ("a: 1\nb: *c", 2, "*c has no finished anchor"),
        ("a: 1\n[b]: 2", 2, "where a key should"),
        ("a: 1\n<<: 2", 2, "<< takes a mapping"),
        ("a: 1\nb: \x00", 2, "control characters"),
        pytest.param(chain("[@]", 5000), 100, "nested more than 100", id="chain of aliases"),
        pytest.param("[" * 5000 + "]" * 5000, 1, "nest", id="deep JSON"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_odd_input_is_refused_with_its_line(text, line, words):
    with pytest.raises(FileError) as failure:
        load_documents(text.encode(), "f")

    assert (failure.value.line, words in failure.value.problem) == (line, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1", "a tab"),
        ("a: 1\nb:\xa02\nc: 3", "no-break space"),
        ("a: 1\n```", "Markdown"),
        ("a: 1\n{{- if .b }}", "Helm"),
    ],
)
def test_a_stray_character_is_named(tmp_path, text, words):
    (tmp_path / "f.yaml").write_text(text)

    with pytest.raises(FileError, match=f"line 2: .*{words}"):
        list(read_files([str(tmp_path)], []))


def test_a_long_chain_of_merges_is_read():
    assert load_documents(chain("{<<: @}", 600), "f")[0]["a599"] == {"k": 1}


LINES = """\
common: &common
  a.io/b: 1
spec:
  list:
    - null
    - first: 1
      second:
        2
  merged:
    <<: *common
  alias: *common
"""


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("spec.list[0].second", 7),
        ("spec.list[0].absent.deeper", 6),
        ("spec.merged[a.io/b]", 2),
        ("spec.alias.a.io/b", 2),
        ("spec.alias", 11),
    ],
)
def test_a_key_has_its_line(path, line):
    value, lines = (json.loads(bytes(part)) for part in read_documents(LINES, "f")[0])

    assert line_of(keys_of(path, value), value, lines) == line


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("charts", ["a.yaml", "b/values.yaml"]),
        ("./charts/", ["a.yaml", "b/values.yaml"]),
        ("charts/**", ["a.yaml", "b/values.yaml"]),
        ("**/templates/*.yaml", ["a.yaml", "b/values.yaml", "charts/values.yaml"]),
        ("**/a.yaml", ["b/values.yaml", "charts/values.yaml"]),
        ("*/values.yaml", ["a.yaml", "charts/x/templates/a.yaml"]),
        ("a.yaml", ["b/values.yaml", "charts/values.yaml", "charts/x/templates/a.yaml"]),
    ],
)
def test_exclude_is_relative_to_the_folder(tmp_path, glob, left):
    for name in ("a.yaml", "b/values.yaml", "charts/values.yaml", "charts/x/templates/a.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("a: 1")

    assert [file for file, _ in read_files([str(tmp_path)], [glob])] == [str(tmp_path / name) for name in left]


@pytest.mark.parametrize(
    "dump", [json.dumps, lambda value: yaml.dump(value, Dumper=yaml.CSafeDumper)], ids=["json", "yaml"]
)
def test_a_list_takes_a_few_times_its_size(tmp_path, dump, monkeypatch):
    monkeypatch.setattr("provider.kube.manifests.MAX_FILE_BYTES", 300_000)  # reading reserves it, untouched

    def pod(n):
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": f"p{n}", "labels": {f"k{k}": "v" for k in range(30)}},
        }

    size = (tmp_path / "list").write_text(dump({"kind": "List", "items": [pod(n) for n in range(600)]}))
    tracemalloc.start()
    Manifests([str(tmp_path / "list")], "default")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8 * size
