"""The Go templates of a ClusterClass's patches."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.topology.template_functions import FUNCTIONS, SetLater, generated
from provider.topology.template_syntax import InvalidTemplateError, NotUnderstoodError, parse
from provider.topology.templates import as_template_data, evaluate
from tests.support.template_cases import CASES, VARIABLES

DATA = as_template_data(VARIABLES) | {"builtin": {"pool": {"name": SetLater("builtin.pool.name"), "class": "c"}}}


@pytest.mark.parametrize("template", CASES)
def test_a_template_gives_the_controllers_value(template):
    value = evaluate(template, DATA)

    assert (value, type(value)) == (CASES[template], type(CASES[template]))


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ sha256sum .text }}", "sha256sum"),
        ("{{ .builtin.pool.name }}", "builtin.pool.name, which only a live cluster knows"),
        ('{{ index .builtin.pool "name" }}', "only a live cluster"),
        ("{{ toJson .builtin }}", "only a live cluster"),
        ("{{ range .builtin.pool }}{{ . }}{{ end }}", "only a live cluster"),
        ("{{ eq .count 3 }}", "arguments to eq"),
        ("{{ upper .absent }}", "arguments to upper"),
        ('{{ printf "%05d" 1 }}', "arguments to printf"),
        ('{{ semverCompare ">1.2" "v1.35.0-rc.1" }}', "arguments to semverCompare"),
        ("{{ range .words }}{{ break }}{{ end }}", "break"),
        ("{{ if .yes }}a", "at {{ if .yes }}: it has no {{ end }}"),
        ("{{ .text", "not closed"),
        ("{{ $x }}", "without declaring"),
        ("a: [{{ .text }}", "not YAML"),
        ("{{ if .yes }}" * 40, "nested more than 30"),
        ("{{ range $.words }}" * 25 + "{{ end }}" * 25, "steps"),
        ("{{ $l := list }}" + "{{ $l = list $l $l }}" * 60, "steps"),
        ('{{ $s := "aa" }}' + "{{ $s = print $s $s }}" * 60, "steps"),
    ],
)
def test_what_is_not_understood_is_never_guessed(template, words):
    with pytest.raises(NotUnderstoodError) as failure:
        evaluate(template, DATA)

    assert words in str(failure.value)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ if false }}{{ toYaml . }}{{ end }}", "no function toYaml"),
        ('{{ env "HOME" }}', "no function env"),
        ("{{ if .a }}{{ $x := 1 }}{{ end }}{{ $x }}", "uses $x without declaring"),
        ("{{ .my-size }}", "hyphen"),
        ("{{ default 'small' .size }}", "double quotes"),
        (r'{{ "\ud800" }}', "not a valid escape"),
        (r'{{ "\U00110000" }}', "not a valid escape"),
        (r'{{ "a\.b" }}', "not a valid escape"),
        ("{{ /* note */ }}", "not expected"),
        ("{{ }}", "a value is missing"),
        ("{{ end }}", "no if, with or range"),
        ("{{ break }}", "no function break"),
        ("{{ range .a }}{{ else if .b }}{{ end }}", "{{ end }} is expected"),
        ("{{ not(.a) }}", "not expected"),
        ('{{ .a | "b" }}', "only a function"),
    ],
)
def test_what_go_cannot_parse_is_invalid(template, words):
    with pytest.raises(InvalidTemplateError) as failure:
        parse(template)

    assert words in str(failure.value)


@pytest.mark.parametrize(
    "unmodelled",
    [
        '{{ block "a" . }}{{ $.b }}{{ end }}{{ template "a" . }}',
        "{{ range .a }}{{ if . }}{{ continue }}{{ end }}{{ end }}",
        "{{ (semver .a).Minor }}{{ regexMatch `\\d` .a | }}",
        r"""{{ list 'a' 0x1F 1_000 .5 "\xff" }}""",
    ],
)
def test_valid_go_that_is_not_modelled_does_no_harm_in_a_branch_that_is_not_taken(unmodelled):
    assert evaluate(f"{{{{ if false }}}}{unmodelled}{{{{ end }}}}7", DATA) == 7


def test_a_generated_name_can_be_copied_but_not_inspected():
    data = {"name": generated("builtin.pool.name")}

    assert evaluate('a: {{ printf "%s-x" .name | lower | quote }}\nb: 1', data) == {"a": data["name"], "b": 1}
    for template in ('{{ eq .name "a" }}', '{{ hasPrefix "a" .name }}', "{{ len (print .name 1) }}"):
        with pytest.raises(NotUnderstoodError, match="only a live cluster"):
            evaluate(template, data)


OPERANDS = [*(f".{name}" for name in DATA), ".absent", "$", "0", "-1", "1e999", '""', '"%s"', "nil", "true"]
WORDS = [*FUNCTIONS, *OPERANDS, "and", "(", ")", "|", "if", "range", "else", "end", "$x :=", "$x", "}}{{", '"', "/*"]
CALLS = st.tuples(st.sampled_from(sorted(FUNCTIONS)), st.lists(st.sampled_from(OPERANDS), max_size=3).map(" ".join))


@settings(max_examples=600)
@given(st.lists(st.sampled_from(WORDS), max_size=8) | CALLS)
def test_any_template_gives_a_value_or_says_that_it_cannot(words):
    with suppress(NotUnderstoodError):
        assert isinstance(evaluate(f"{{{{ {' '.join(words)} }}}}", DATA), str | int | float | list | dict | None)
