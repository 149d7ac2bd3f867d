"""The normalizations and what compares faces, against closed forms and the known figures."""

from itertools import permutations

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from dataset_curation.errors import UserError
from dataset_curation.images.geometry import moved, warp
from tests.support import read_csv
from tfake import ambient
from tfake.ambient import (
    BlockPCA,
    BlockRegression,
    ConstantOffset,
    Features,
    Maximin,
    Recognizer,
    maximin,
)
from tfake.ambient.features import KINDS
from tfake.demo.portraits import draw_portrait
from tfake.demo.rooms import PARTS, RoomResponse

# The chapter's Table 2: twelve blocks of one person, by the room.
TABLE_2 = {
    24.0: [29.74, 30.91, 30.22, 31.98, 34.51, 32.35, 33.06, 34.25, 33.21, 32.62, 34.25, 30.94],
    25.9: [31.71, 31.88, 30.66, 32.97, 34.52, 33.03, 33.44, 34.25, 33.29, 32.67, 34.42, 31.93],
    28.5: [33.12, 33.58, 33.65, 34.18, 35.52, 35.69, 34.96, 35.63, 35.29, 34.45, 35.85, 34.48],
}
SLOPES = np.kron(np.linspace(0.1, 0.7, 12).reshape(4, 3), np.ones((20, 20)))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def study(curve=0.0, people=5, noise=0.0):
    """Each person has a level of their own and warmer rooms than the last, which must not count."""
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(people), 4)
    rooms = 20 + np.tile([0, 1, 3, 5], people) + subjects / 2
    own = 33 + random.normal(0, 0.3, (people, 80, 60)) - np.arange(people)[:, None, None] / 2
    change = (rooms - 24)[:, None, None]
    faces = (
        own[subjects]
        + SLOPES * change
        + curve * change**2
        + random.normal(0, noise, (len(rooms), 80, 60))
    )
    return faces, subjects, rooms, own


@pytest.mark.parametrize(
    ("room", "expected"), [(24.0, (0.797, 1.454, 0.482)), (28.5, (1.899, 0.997, 1.194))]
)
def test_the_chapters_table_2(room, expected):
    face = np.array(TABLE_2[room])
    results = face, ConstantOffset(25.9).transform(face[None], room)[0], maximin(face, room, 25.9)
    assert [rms(each - TABLE_2[25.9]) for each in results] == pytest.approx(expected, abs=0.001)


def test_charlottes_rooms_fitted_without_the_subject(reference):
    rows = read_csv(reference / "data/charlotte/region_temperatures.csv")
    table = np.array([[float(row[part]) for part in PARTS] for row in rows])
    rooms = np.array([float(r["ambient"]) for r in rows])
    subjects = np.array([r["subject"] for r in rows])
    errors = []
    for own in subjects == np.unique(subjects)[:, None]:
        line = BlockRegression().fit(table[~own], subjects[~own], rooms[~own])
        start, end = np.array(list(permutations(np.flatnonzero(own), 2))).T
        results = [
            m.transform(table[start], rooms[start], rooms[end])
            for m in (ConstantOffset(), Maximin(), line)
        ]
        errors.append(np.array([table[start], *results]) - table[end])
    assert list(map(rms, np.concatenate(errors, axis=1))) == pytest.approx(
        [1.668, 1.838, 1.083, 0.747], abs=0.01
    )


@given(st.integers(0, 99), st.floats(20, 28), st.sampled_from([np.nan, 0, 1e-6]))
def test_maximin_moves_the_coolest_pixel_and_keeps_the_warmest(seed, room, outside):
    face = np.random.default_rng(seed).uniform(30, 36, (8, 6))
    framed = np.pad(face, 1, constant_values=outside)
    result = maximin(framed, room, 24)
    np.testing.assert_array_equal(result[0], framed[0])
    change = (result - framed)[1:-1, 1:-1].flatten()
    assert change[[face.argmin(), face.argmax()]] == pytest.approx([24 - room, 0], abs=1e-9)
    masked = maximin(np.pad(face, 1, constant_values=22), room, 24, np.pad(face > 0, 1))
    np.testing.assert_allclose(masked[1:-1, 1:-1], result[1:-1, 1:-1])


def test_a_batch_is_its_faces_one_by_one():
    faces, _, rooms, _ = study(people=20)
    faces = faces.astype(np.float32) + (np.arange(80) // 8)[:, None, None].astype(np.float32) / 2
    result = Maximin(26).transform(faces, rooms)
    assert result.dtype == np.float32
    np.testing.assert_allclose(
        result, [maximin(f, r, 26) for f, r in zip(faces, rooms, strict=True)], atol=1e-5
    )


@pytest.mark.parametrize(("degree", "curve"), [(1, 0), (2, 0.05)])
def test_regression_recovers_each_blocks_response(degree, curve):
    faces, subjects, rooms, own = study(curve)
    faces[:, :20, :10] = own[:, :20, :10] = 0
    faces[::3, 60:, 40:] = np.nan
    fitted = BlockRegression(degree=degree, reference=24).fit(faces, subjects, rooms)
    np.testing.assert_allclose(fitted.coefficients_[..., 0], SLOPES[::20, ::20], atol=1e-9)
    np.testing.assert_allclose(fitted.transform(faces, rooms), own[subjects] + 0 * faces, atol=1e-9)


def test_regression_is_least_squares_over_pairs():
    faces, subjects, rooms, _ = study(noise=2)
    keep = np.arange(3, 20)
    pairs = np.array([p for p in permutations(keep, 2) if subjects[p[0]] == subjects[p[1]]]).T
    means = faces[:, :20, :20].mean((1, 2))
    expected = np.linalg.lstsq(np.diff(rooms[pairs], axis=0).T, np.diff(means[pairs], axis=0)[0])[0]
    assert BlockRegression().fit(faces[keep], subjects[keep], rooms[keep]).coefficients_[
        0, 0
    ] == pytest.approx(expected)


def test_block_pca_drops_each_blocks_first_component():
    faces, *_ = study(noise=0.1)
    fitted = BlockPCA((40, 30), ratio=0.99).fit(faces)
    pca = PCA(0.99, svd_solver="full").fit(faces[:, :40, 30:].reshape(20, -1))
    start, end = fitted.counts_.cumsum()[:2]
    np.testing.assert_allclose(
        fitted.transform(faces)[:, start:end],
        pca.transform(faces[:, :40, 30:].reshape(20, -1))[:, 1:],
        atol=1e-8,
    )
    np.testing.assert_allclose(
        pdist(fitted.faces(faces).reshape(20, -1)), pdist(fitted.transform(faces))
    )
    np.testing.assert_allclose(BlockPCA(ratio=1, drop=0).fit(faces).faces(faces), faces, atol=1e-6)


@pytest.mark.parametrize(
    "estimator", [Maximin(), ConstantOffset(25), BlockRegression((40, 20), 2), BlockPCA(ratio=0.99)]
)
def test_estimators_clone_save_and_join_a_pipeline(estimator, tmp_path):
    faces, subjects, rooms, _ = study(noise=0.1)
    fitted = clone(estimator)
    expected = fitted.fit_transform(faces, subjects, ambient=rooms)
    fitted.save(tmp_path / "a.safetensors")
    loaded = ambient.load(tmp_path / "a.safetensors")
    assert loaded.get_params() == estimator.get_params()
    np.testing.assert_array_equal(loaded.transform(faces, rooms), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(estimator), Recognizer()).fit(
            faces[::2], subjects[::2], ambient=rooms[::2]
        )
        assert (pipeline.predict(faces[1::2], ambient=rooms[1::2]) == subjects[1::2]).all()


def test_a_given_reference_needs_no_fit_and_leaves_none(tmp_path):
    faces, shift = study()[0], Maximin(24)
    np.testing.assert_array_equal(shift.transform(faces, 22), maximin(faces, 22, 24))
    shift.save(tmp_path / "a.safetensors")
    assert ambient.load(tmp_path / "a.safetensors").room() == 24
    with pytest.raises(UserError, match="not fitted"):
        shift.set_params(reference=None).transform(faces, 22)


def test_a_file_that_is_no_normalizer_is_refused(tmp_path):
    newer = '{"format_version": 2}'
    for metadata, cause in (({}, "not a saved normalizer"), ({"thermalgen": newer}, "version 2")):
        save_file({"a": np.ones(1)}, tmp_path / "a", metadata)
        with pytest.raises(UserError, match=cause):
            ambient.load(tmp_path / "a")


FACES, SUBJECTS, ROOMS, _ = study()
FITTED = BlockRegression().fit(FACES, SUBJECTS, ROOMS)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: maximin(FACES + 273.15, 22, 24), "looks like kelvin"),
        (lambda: FITTED.transform(FACES * 1.8 + 32, 22), "looks like Fahrenheit"),
        (lambda: maximin(FACES, 72, 24), "ambient temperature is 72, which looks like Fahrenheit"),
        (lambda: maximin(FACES, 22, 297), "reference temperature is 297, which looks like kelvin"),
        (lambda: maximin(FACES.astype(np.uint8), 22, 24), "not radiometric"),
        (lambda: maximin(FACES[:2], [22, None], 24), "of face 1 is missing"),
        (lambda: FITTED.transform(FACES), "is missing"),
        (lambda: maximin(FACES, [22, 23], 24), "one for each of 20"),
        (lambda: maximin(np.full((8, 6), 33.0), 22, 24), "flat"),
        (lambda: maximin(np.zeros((8, 6)), 22, 24), "no valid pixels"),
        (lambda: maximin(FACES, 5, 24), "far outside"),
        (lambda: Maximin(24).transform(FACES[0], 22), r"face\[None\]"),
        (lambda: BlockRegression((30, 20)).fit(FACES, SUBJECTS, ROOMS), "do not divide"),
        (lambda: BlockPCA((20, 25)).fit(FACES), "do not divide"),
        (lambda: BlockPCA(20).fit(FACES), "a height and a width"),
        (lambda: BlockRegression().fit(FACES, SUBJECTS, 20 + SUBJECTS), "single ambient"),
        (lambda: BlockRegression().fit(FACES, SUBJECTS, 25 + ROOMS / 8), "single ambient"),
        (lambda: BlockRegression(degree=2).fit(FACES[:2], None, [20, 24]), "3 different ambients"),
        (lambda: FITTED.transform(FACES, 35), "far outside the fitted range, 20 to 27"),
        (lambda: FITTED.transform(FACES[:, :40], 24), "fitted on faces of"),
        (lambda: Maximin().transform(FACES, 24), "not fitted"),
        (lambda: Features("pca-lda").fit(FACES[::4], SUBJECTS[::4]), "several images"),
    ],
)
def test_bad_input_is_named(action, cause):
    with pytest.raises(UserError, match=cause):
        action()


def test_ncc_and_block_ncc():
    assert ambient.ncc([[1, 0], [np.nan, 0]], [[1, 1], [5, 0]]) == pytest.approx(0.5**0.5)
    first, second = (np.kron([each], np.ones((20, 20))) for each in ([27, 28], [28, 27]))
    first[0, :2] += 3, -3
    assert ambient.block_ncc(first, second, 24) == pytest.approx(24 / 25)
    assert ambient.block_ncc(FACES, FACES, 24) == pytest.approx(np.ones(20))


def test_blood_perfusion_takes_kelvin_and_stays_finite():
    flow = ambient.blood_perfusion(
        [[34, 25, 0], [37, 38, 36.5]], 25, core=37, emissivity=1, exchange=1, heat_capacity=1
    )
    assert flow[0, :2] == pytest.approx([5.670374e-8 * (307.15**4 - 298.15**4) / 3, 0])
    assert np.isnan(flow[0, 2]) and flow[1, 0] == flow[1, 1] == flow[1, 2] > flow[0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_features_tell_people_apart_whatever_their_masks(kind):
    faces, subjects, *_ = study(noise=0.2)
    faces = FITTED.transform(faces, ROOMS)
    for number, face in enumerate(faces):
        face[: number % 3] = (0, np.nan)[number % 2]
    assert (
        Recognizer(Features(kind)).fit(faces[::2], subjects[::2]).score(faces[1::2], subjects[1::2])
        == 1
    )


def test_three_neighbours_vote_and_a_tie_goes_to_the_nearest():
    gallery = np.array([[0.0], [0.3], [0.35], [1.0], [1.1], [1.25]])
    recognizer = Recognizer(Features("pca"), accept=None).fit(gallery, list("zbbcxa"))
    matches = recognizer.match([[0.01], [1.11], [0.9]])
    assert ["".join(row) for row in matches.ranking] == ["bzcxa", "xcabz", "cxabz"]
    scores = matches.scores(["z", "x", "nobody"], limit=0.1)
    assert (
        scores["rank1"],
        scores["cmc"][1],
        scores["unknown_rejected"],
        scores["known_accepted"],
    ) == (0.5, 1, 1, 0.5)


@given(st.floats(-1.5, 1.5), st.floats(0.8, 2))
def test_alignment_undoes_turn_and_scale(angle, scale):
    random = np.random.default_rng(0)
    portrait = draw_portrait(0, random, turn=0)
    celsius = portrait.celsius(RoomResponse.of_table_5().mean, 20, random)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.c_[linear, 128 - linear @ (64, 64)]
    plain = ambient.align(celsius, portrait.points)
    turned = ambient.align(warp(celsius, matrix, (256, 256)), moved(portrait.points, matrix))
    assert plain.shape == (80, 60) and 0.5 < np.isfinite(plain).mean() < 0.9
    assert np.nanpercentile(plain, 1) > 30
    assert np.nanmean(np.abs(turned - plain)) < 0.08


def test_the_simulator_has_the_tables_slopes_and_noise(reference):
    response = RoomResponse.fit(reference / "data/charlotte/region_temperatures.csv")
    random, rooms = np.random.default_rng(0), np.tile([21.0, 27.0], 400)
    people = np.repeat([response.person(random) for _ in range(400)], 2, axis=0)
    table = np.array(
        [response.sitting(p, room, random) for p, room in zip(people, rooms, strict=True)]
    )
    line = BlockRegression().fit(table, np.arange(800) // 2, rooms)
    assert line.coefficients_.flatten() == pytest.approx(response.slope, abs=0.03)
    assert response.slope.argmax() == PARTS.index("nose")
    assert rms(line.transform(table[::2], 21, 27) - table[1::2]) == pytest.approx(0.7, abs=0.08)
