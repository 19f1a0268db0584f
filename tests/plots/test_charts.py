import re

import matplotlib

from jaxvision.plots.charts import Chart, save_charts


def test_a_log_axis_has_plain_numbers_and_a_name_is_no_formula(tmp_path):
    chart = Chart("t", "x", "y", {"$5 or $6": ([0.001, 100], [0, 1])}, {"xscale": "log"})
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save_charts(tmp_path / "chart.svg", chart)
    texts = re.findall(r"<text[^>]*>(.*?)</text>", (tmp_path / "chart.svg").read_text())
    assert {"0.001", "100", "$5 or $6"} <= set(texts)
