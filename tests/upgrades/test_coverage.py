"""Whatever this release stores, some fixture holds. `docs/upgrades.md` says how to add one."""

import pytest

from tests.upgrades.formats import FORMATS, all_kinds, declared_versions, kinds_held, unknown_files, versions_held
from tests.upgrades.sites import Site, all_fixtures
from tests.upgrades.survey import history


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return [Site.unpacked(each, tmp_path_factory.mktemp(each.name)) for each in all_fixtures()]


def test_every_format_is_held_in_its_present_version(sites):
    newest = {each: max(set().union(*(versions_held(site, each) for site in sites))) for each in FORMATS.values()}

    assert declared_versions() == sorted((each.package, version) for each, version in newest.items() if each.package)
    assert [each for each, version in newest.items() if not each.package and version != each.present] == []


def test_every_kind_of_record_is_held(sites):
    assert all_kinds() - set().union(*(kinds_held(site, history(site)) for site in sites)) == set()


def test_every_file_is_of_a_listed_format(sites):
    assert [name for site in sites for name in unknown_files(site)] == []
