import numpy as np
import pytest
from PIL import Image

from jaxvision import UserError, data
from jaxvision.landmarks.schema import measure_schema, mirror_order

FACE = np.array([[30.0, 40], [70, 40], [50, 60], [35, 80], [65, 80]])
FACES = FACE + np.random.default_rng(0).normal(0, 2, (30, 5, 2))
SCATTERED = np.random.default_rng(0).uniform(0, 100, (30, 5, 2))
NAMES = ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right")


@pytest.mark.parametrize(
    ("names", "points", "order"),
    [
        (NAMES, SCATTERED, (1, 0, 2, 4, 3)),
        (("LEye", "REye", "lip", "mouth_l", "mouth_r"), SCATTERED, (1, 0, 2, 4, 3)),
        (("LShoulder", "RShoulder", "cleft", "LF_paw", "RF_paw"), SCATTERED, (1, 0, 2, 4, 3)),
        (("eyeL", "eyeR", "nose", "lhip", "rhip"), SCATTERED, (1, 0, 2, 4, 3)),
        ((*NAMES[:3], "paw1", "paw2"), SCATTERED, None),
        ("12345", FACES, (1, 0, 2, 4, 3)),
        (("eye1", "eye2", "nose", "left lip", "right lip"), FACES, (1, 0, 2, 4, 3)),
        ("12345", SCATTERED, None),
        ("1234", FACES[:, :4], None),
        (NAMES[:4], FACES[:, :4], None),
    ],
)
def test_points_are_paired_by_name_or_place_or_not_at_all(names, points, order):
    assert mirror_order(names, points) == order


def subjects(*points, names=NAMES):
    picture = Image.new("RGB", (100, 100))
    found = [data.Subject.filling(p, lambda: picture, id="", origin="") for p in points]
    return data.Subjects(found, names)


def test_errors_are_measured_by_the_eyes_or_else_by_the_box():
    one_eye, body = FACE.copy(), FACE * [[1], [1], [1], [1], [9]]
    one_eye[0] = np.nan
    faces = subjects(FACE, one_eye)
    assert measure_schema(faces, "").lengths(faces) == pytest.approx([40, np.hypot(40, 40)])
    assert measure_schema(faces, "").describe_lengths(faces) == "eye distance, else box diagonal"
    assert measure_schema(subjects(body), "").eyes is None
    assert measure_schema(subjects(FACE, names=tuple("12345")), "").eyes is None
    with pytest.raises(UserError, match="no training image has the point left_eye"):
        measure_schema(subjects(one_eye), "faces.csv")
