import numpy as np

from jaxvision.plots import overlays


def drawn(name):
    image, box = np.zeros((80, 100, 3), np.uint8), np.array([[10.0, 20, 50, 60]])
    return overlays.draw_boxes(image, box, np.array([0]), [name]).tobytes()


def test_a_name_that_no_font_has_is_drawn_as_its_number(monkeypatch):
    monkeypatch.setattr(overlays, "_system_fonts", list)
    monkeypatch.setattr(overlays, "_font_file", overlays._font_file.__wrapped__)
    assert drawn("汽车") == drawn("고양이") == drawn("class 1") != drawn("Käfer")


def test_a_system_font_serves_where_ours_lacks_the_letters(monkeypatch):
    other = overlays._own_font().replace("DejaVuSans", "STIXGeneral")
    monkeypatch.setattr(overlays, "_system_fonts", lambda: ["missing.ttf", other])
    monkeypatch.setattr(overlays, "_font_file", overlays._font_file.__wrapped__)
    name = "\N{MATHEMATICAL FRAKTUR CAPITAL A}"
    assert overlays._font(12, name).path == other and drawn(name) != drawn("class 1")
