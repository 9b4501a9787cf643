import json

import pytest

from etwire_host import EtwireError, Options
from support import GOLDEN


def test_an_argument_beats_the_environment_which_beats_the_default(monkeypatch):
    monkeypatch.setenv("ETWIRE_BAUD", "9600")
    monkeypatch.setenv("ETWIRE_PORT", "from-environment")
    monkeypatch.setenv("ETWIRE_TIMEOUT", "")
    options = Options(port="given")
    told = {each.name: (each.value, each.source) for each in options.settings()}
    assert told["port"] == ("given", "argument")
    assert told["baud"] == (9600, "environment")
    assert told["timeout"] == (10, "default")


def test_a_field_can_be_set_and_unset(monkeypatch):
    monkeypatch.setenv("ETWIRE_BAUD", "9600")
    options = Options()
    options.baud = 57600
    assert (options.baud, Options().baud) == (57600, 9600)
    options.baud = None
    assert options.baud == 9600
    with pytest.raises(EtwireError, match="^baud is -1"):
        options.baud = -1


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        *(("ETWIRE_BAUD", text) for text in ("fast", "0", "-9600", "96.5", "9" * 30)),
        *(("ETWIRE_TIMEOUT", text) for text in ("soon", "0", "nan", "inf")),
        *(("ETWIRE_MAX_ETDUMP_SIZE", text) for text in ("0", "2GiB", "1 parsec")),
    ],
)
def test_a_bad_value_names_its_variable(variable, text, monkeypatch, etwire_command):
    monkeypatch.setenv(variable, text)
    status, _, error = etwire_command("config")
    assert status == 2
    assert error.startswith(f"etwire: error: {variable} is {text!r}: give ")


def test_an_argument_makes_a_bad_variable_harmless(monkeypatch):
    monkeypatch.setenv("ETWIRE_BAUD", "fast")
    assert Options(baud=300).baud == 300


def test_config_shows_values_sources_and_misspellings(monkeypatch, etwire_command):
    monkeypatch.setenv("ETWIRE_MAX_ETDUMP_SIZE", "64MB")
    monkeypatch.setenv("ETWIRE_BOUD", "1")
    _, output, error = etwire_command("config", "--baud", "300")
    rows = {line.split()[0]: line.split()[1:] for line in output.splitlines()}
    assert rows["baud"] == ["300", "argument", "ETWIRE_BAUD"]
    assert rows["max_etdump_size"] == ["64000000", "environment", "ETWIRE_MAX_ETDUMP_SIZE"]
    assert "ETWIRE_BOUD sets nothing: did you mean ETWIRE_BAUD?" in error
    port = json.loads(etwire_command("config", "--json")[1])["port"]
    assert (port["value"], port["source"]) == (None, "default")


def test_the_size_limit_splits_an_etdump(monkeypatch, etwire_command, tmp_path):
    monkeypatch.setenv("ETWIRE_MAX_ETDUMP_SIZE", "2500")
    assert etwire_command("decode", GOLDEN / "all_calls.etdp", "-o", tmp_path / "a.etdp")[0] == 0
    sizes = [path.stat().st_size for path in tmp_path.glob("*.etdp")]
    assert len(sizes) > 1 and max(sizes) <= 2500


def test_config_warns_of_a_profile_that_does_not_exist(etwire_command):
    status, _, error = etwire_command("config", "--board", "picco")
    assert status == 0 and "warning" in error and "picco" in error
    assert etwire_command("config", "--board", "pico")[2] == ""
