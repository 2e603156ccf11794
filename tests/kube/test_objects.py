"""What decoding says about a value of the wrong type."""

import pytest

from provider.kube.objects import DecodeError, decode
from provider.model.labels import Taint


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (b"true", 'value is an unquoted boolean; write "true"'),
        (b"false", 'value is an unquoted boolean; write "false"'),
        (b"8", 'value is an unquoted number; write "8"'),
    ],
)
def test_an_unquoted_value_is_shown_as_it_should_be_written(value, advice):
    with pytest.raises(DecodeError) as raised:
        decode(b'{"key": "spot", "value": %b}' % value, Taint)

    assert str(raised.value) == advice
