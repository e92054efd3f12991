from typing import Annotated, Literal

import msgspec
import pytest

from so101d.core.validation import in_words


class Inner(msgspec.Struct, forbid_unknown_fields=True):
    size: Annotated[int, msgspec.Meta(ge=1, le=9)]
    units: Literal["degrees", "percent"] | None = None

    def __post_init__(self):
        if self.size == 7:
            raise ValueError("Give another size")


class Outer(msgspec.Struct):
    inner: Inner | None = None
    share: Annotated[float, msgspec.Meta(gt=0)] = 1
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=3, pattern="^[a-z]*$")] = "a"
    span: tuple[float, float] = (0, 1)
    source: int | str = 0


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([], "the file must be a mapping of keys to values"),
        ({"inner": {}}, "`inner` needs `size`"),
        ({"inner": {"size": 1, "sise": 1}}, "`inner` does not take `sise`"),
        ({"inner": {"size": 10}}, "`inner.size` must be at most 9"),
        ({"inner": {"size": 1.5}}, "`inner.size` must be a whole number"),
        ({"inner": {"size": 7}}, "`inner`: Give another size"),
        ({"inner": {"size": 1, "units": "inches"}}, "`inner.units` must be one of degrees, percent"),
        ({"inner": {"size": 1, "units": 1}}, "`inner.units` must be one of degrees, percent"),
        ({"share": 0}, "`share` must be more than 0"),
        ({"name": ""}, "`name` must not be empty"),
        ({"name": "abcd"}, "`name` must have at most 3 characters"),
        ({"name": "A"}, "`name` does not have the form that the manual gives"),
        ({"span": [1]}, "`span` must be a list of 2 values"),
        ({"span": [1, "far"]}, "`span[1]` must be a number"),
        ({"source": []}, "`source` must be a whole number or text"),
    ],
)
def test_each_complaint_names_the_key_and_what_it_must_be(document, words):
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.convert(document, Outer)
    assert in_words(caught.value, "the file", Outer) == words


def test_the_key_above_is_named_too():
    with pytest.raises(msgspec.ValidationError) as caught:
        msgspec.convert({"size": 0}, Inner)
    assert in_words(caught.value, within="cameras.up") == "`cameras.up.size` must be at least 1"
