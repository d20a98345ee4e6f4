from headrace_core.enum_names import in_words, label_of
from headrace_core.generated.operations_pb2 import Trend


def test_a_value_goes_without_the_name_of_its_enum():
    assert label_of(Trend, Trend.TREND_FALLING_BEHIND) == "falling_behind"
    assert in_words(Trend, Trend.TREND_FALLING_BEHIND) == "falling behind"


def test_a_value_of_a_later_release_goes_by_its_number():
    assert in_words(Trend, 99) == "unknown 99"
