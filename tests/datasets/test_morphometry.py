import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import morphology, transform

import conceptleak as cl
from conceptleak.datasets.mnist import read_mnist
from conceptleak.datasets.morphometry import enlarge
from conceptleak.datasets.skeleton import medial_axis


@pytest.fixture(scope="module")
def digits(real_data):
    return read_mnist(real_data)[1][0][:1500]


def bar(rows=slice(4, 24), columns=slice(12, 16), shape=(28, 28)):
    image = np.zeros(shape, np.uint8)
    image[rows, columns] = 255
    return image


def test_real_digits_agree_with_independent_measurements(real_data, digits):
    ours = cl.datasets.morphometrics(digits)
    theirs = pd.read_csv(real_data / "morpho-mnist/t10k-morpho.csv", nrows=len(digits), index_col=0)
    assert list(ours) == list(theirs) == ["area", "length", "thickness", "slant", "width", "height"]
    difference = (ours - theirs).abs()
    assert difference.pop("slant").median() <= 0.005
    limits = {"area": 0.01, "width": 0.01, "height": 0.01, "thickness": 0.03, "length": 0.05}
    for measure, limit in limits.items():
        assert (difference[measure] / theirs[measure]).median() <= limit


def test_a_bar_measures_as_in_the_reference_implementation():
    measured = cl.datasets.morphometrics(bar()).iloc[0]
    assert measured[["area", "slant", "width", "height"]].tolist() == pytest.approx(
        [79.75, 0, 4.9833, 19.9613], abs=0.002
    )
    # The skeleton depends on how ties are broken.
    assert measured[["length", "thickness"]].tolist() == pytest.approx([24.53, 3.857], rel=0.1)


def test_slant_is_positive_to_the_right_and_does_not_count_as_width():
    leaning = np.stack([np.roll(row, (14 - y) // 2) for y, row in enumerate(bar())])
    measured = cl.datasets.morphometrics([leaning, leaning[:, ::-1]])
    assert measured["slant"].tolist() == pytest.approx(np.arctan([0.5, -0.5]), abs=0.02)
    assert (measured["width"] < 5.5).all()


def test_the_working_image_is_scikit_images(digits):
    for digit in digits[:10]:
        theirs = np.floor(255 * transform.pyramid_expand(digit, upscale=4, order=3))
        assert np.abs(enlarge(digit) - theirs).max() <= 1
        assert np.mean(enlarge(digit) != theirs) < 0.01


@given(seed=st.integers(0, 1000), blur=st.floats(0, 3))
def test_the_medial_axis_is_scikit_images_pixel_for_pixel(seed, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 31)), blur)
    mask = noise > np.median(noise)
    ties = np.zeros(mask.shape, np.int64)
    ties[mask] = np.random.default_rng(seed).permutation(mask.sum())
    skeleton, squared = medial_axis(mask, ties)
    expected, distances = morphology.medial_axis(mask, return_distance=True, rng=seed)
    np.testing.assert_allclose(np.sqrt(squared), distances)
    np.testing.assert_array_equal(skeleton, expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda images: images.astype(np.int64),
        lambda images: images / 255,
        lambda images: images.astype(np.float32),
        lambda images: images[:, None],
        lambda images: images[..., None],
        lambda images: pd.DataFrame(images.reshape(-1, 784)),
        lambda images: images.tolist(),
    ],
)
def test_type_and_layout_do_not_matter(digits, convert):
    expected = cl.datasets.morphometrics(digits[:5])
    pd.testing.assert_frame_equal(cl.datasets.morphometrics(convert(digits[:5])), expected)


def test_other_sizes_flat_strokes_and_no_images():
    flat = cl.datasets.morphometrics(bar(slice(5, 7), slice(5, 45), (12, 50))).iloc[0]
    assert flat[["width", "thickness"]].tolist() == pytest.approx([40, 2], rel=0.1)
    assert cl.datasets.morphometrics(np.zeros((0, 28, 28))).shape == (0, 6)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([bar(), 0 * bar()], "index 1: the image is blank"),
        (bar() / 255 - 0.13, "undo any normalisation"),
        (bar() * np.nan, "from nan"),
        (np.ones((2, 28, 28, 3)), "Pass grey images"),
        ([bar(), bar()[:20]], "differ in size"),
    ],
)
def test_what_cannot_be_measured_is_refused(images, message):
    with pytest.raises(cl.InputError, match=message):
        cl.datasets.morphometrics(images)


def test_dark_ink_on_white_gets_a_warning():
    with pytest.warns(cl.ConceptLeakWarning, match="invert"):
        cl.datasets.morphometrics(255 - bar())
