import pytest

from counterfoil.federated.flare.job import BANK_CONFIG, BANK_FILE, is_plain, write_job, write_json


@pytest.fixture
def job(tmp_path):
    write_job(tmp_path, ["north", "south"], "mailbox")
    return tmp_path


def test_our_own_job_is_plain_and_tells_the_banks_nothing(job):
    assert is_plain(job / "bank", at_bank=True)
    assert is_plain(job / "coordinator", at_bank=False)
    assert "mailbox" not in (job / "bank" / BANK_FILE).read_text()


@pytest.mark.parametrize("name", ["custom/code.py", "config/code.py", "config/config_fed_client.conf", "x/.hidden"])
@pytest.mark.parametrize("site", ["bank", "coordinator"])
def test_any_other_file_is_refused(job, site, name):
    write_json(job / site / name, {})
    assert not is_plain(job / site, at_bank=site == "bank")


@pytest.mark.parametrize("change", [{"components": [{"id": "a", "path": "a.B"}]}, {"greeting": "{$HOME}"}])
def test_a_bank_takes_no_settings_from_a_job(job, change):
    write_json(job / "bank" / BANK_FILE, BANK_CONFIG | change)
    assert not is_plain(job / "bank", at_bank=True)
