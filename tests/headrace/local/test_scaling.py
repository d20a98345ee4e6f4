import json

import pytest

from headrace.local.layout import FORMAT_VERSION, load_layout
from headrace.local.scaling import take_wish


@pytest.mark.parametrize(("version", "is_taken"), [(FORMAT_VERSION, True), (FORMAT_VERSION + 1, False)])
def test_only_a_wish_of_this_version_is_taken(tmp_path, version, is_taken):
    layout, wish = load_layout(tmp_path, 1, False), tmp_path / "scale.json"
    wish.write_text(json.dumps({"format_version": version, "brokers": 2, "gateways": 0}))

    assert take_wish(tmp_path, layout) == is_taken

    assert (layout.scaled_brokers == 2, wish.exists()) == (is_taken, not is_taken)
