from pathlib import Path

from etwire_host.program.program import load_program
from etwire_host.program.sampling import sampler_settings


def settings_of(folder: Path, text: str):
    (folder / "app.py").write_text(text)
    return sampler_settings(load_program(folder / "app.py"), False)


def test_the_builtins_that_are_looked_up_most_come_first(tmp_path):
    text = "print(1)\ndef f(x):\n    len(x), mine(__name__)\n    for _ in x:\n        abs(x)\n"
    text += "@property\ndef g():\n    raise KeyError\n"
    assert settings_of(tmp_path, text) == (False, False, ["abs", "len"])


def test_only_so_many_are_named(tmp_path):
    names = "abs,all,any,bin,chr,dir,hex,id,int,iter,len,list,map,max,min,next,oct,ord,pow,set"
    assert len(settings_of(tmp_path, f"lambda: ({names})")[2]) == 11
