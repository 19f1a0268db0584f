import io

from rich.console import Console

from jaxvision import console


def test_the_bar_draws_on_a_terminal(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console, "stderr", Console(file=screen, force_terminal=True))
    assert list(console.track("abc", "Reading [/photos]", 3)) == ["a", "b", "c"]
    assert "Reading [/photos]" in screen.getvalue()
    assert "3/3" in screen.getvalue()


def test_a_name_cannot_steer_the_terminal(capsys):
    console.say("é\x1b[2J\udc80.jpg\nnext")
    assert capsys.readouterr().err == "é\\x1b[2J\\udc80.jpg\nnext\n"
