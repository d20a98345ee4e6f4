import pytest

from headrace.local.layout import FORMAT_VERSION, Layout


@pytest.mark.parametrize(
    ("separate", "max_brokers", "can_scale"),
    [(False, 0, False), (False, 3, False), (False, 4, True), (True, 0, False), (True, 3, True)],
)
def test_it_can_scale_only_with_room_for_another_broker_or_gateway(separate, max_brokers, can_scale):
    layout = Layout(format_version=FORMAT_VERSION, brokers=3, separate=separate, max_brokers=max_brokers)

    assert layout.can_scale == can_scale
