import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.inference.detection.windows import compute_windows, expand_window, is_near_border

SIZE = np.array([700, 450])
boxes = st.builds(
    lambda x, y, width, height: (x, y, x + width, y + height),
    st.floats(-300, 900),
    st.floats(-300, 600),
    st.floats(0, 300),
    st.floats(0, 60),
)


def make_ribbons(words):
    return np.reshape([ribbons.from_box(word, 3) for word in words], (-1, 2, 3, 2))


@given(st.lists(boxes, max_size=12), st.floats(8, 80))
def test_compute_windows_gives_disjoint_cover_with_margin(words, margin):
    windows = shapely.box(
        *compute_windows(np.reshape(words, (-1, 2, 2)), margin, SIZE).reshape(-1, 4).T
    )
    frame = shapely.box(0, 0, *SIZE)
    assert shapely.covers(frame, windows).all()
    assert np.isclose(shapely.area(windows).sum(), shapely.union_all(windows).area)
    for word in words:
        expected = frame & shapely.box(*np.add(word, np.array([-1, -1, 1, 1]) * (margin - 1e-6)))
        assert expected.area == 0 or shapely.covers(windows, expected).any()


@given(boxes, st.floats(8, 80))
def test_expand_window_needs_padding_only_at_full_size(word, margin):
    for window in compute_windows(np.reshape(word, (1, 2, 2)), margin, SIZE):
        start, stop = expand_window(window, SIZE)
        assert (((stop - start) % 32 == 0) | (stop - start == SIZE)).all()
        assert ((start >= 0) & (start <= window[0] + 0.5)).all()
        assert ((stop <= SIZE) & (stop >= window[1] - 0.5)).all()


def test_is_near_border_ignores_image_border():
    words = make_ribbons([(0, 0, 50, 20), (100, 50, 150, 70), (150, 50, 198, 70)])
    window = np.array([[0, 0], [200, 100]])
    assert is_near_border(words, np.full(3, 4), window, SIZE).tolist() == [False, False, True]
