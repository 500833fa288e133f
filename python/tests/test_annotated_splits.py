"""Boxes and masks mean the same in each split of a dataset, however the split is named."""

import io
import shutil
import warnings

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import batchbus
from pictures import save
from processes import cli
from rectangles import (
    NAMES,
    assert_boxes,
    assert_masks,
    coco_of,
    make_scenes,
    samples,
    write_json,
    write_pictures,
    write_yolo,
)
from sources import PLAIN, set_texts, write_tar

pytestmark = [
    pytest.mark.usefixtures("stops_streams"),
    pytest.mark.filterwarnings("ignore:this job does not share the running stream"),
]

TRAIN, VAL = make_scenes(4), make_scenes(4, 1)
OTHER_ORDER = ("blue", "red", "green")


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def classes_of(source, **options):
    with batchbus.load(source, [], 2, **options) as loader:
        return loader.dataset.classes


def write_coco(file, scenes, ids, images=None):
    write_pictures(scenes, images or file.parent)
    return write_json(file, coco_of(scenes, ids))


def write_names(file, names):
    file.write_text("\n".join(names))
    return file


def test_a_coco_file_that_omits_category_0_is_shifted_as_its_training_file(tmp_path):
    folder = tmp_path / "annotations"
    write_coco(folder / "instances_train2017.json", TRAIN, (0, 1, 3), tmp_path / "train2017")
    write_pictures(VAL, tmp_path / "val2017")
    coco = coco_of(VAL, (0, 1, 3))
    del coco["categories"][0]
    coco["annotations"] = [each for each in coco["annotations"] if each["category_id"]]
    source = write_json(folder / "instances_val2017.json", coco)
    for options in {}, {"base": tmp_path / "val2017"}:
        found = [target["labels"].tolist() for _, target in samples(source, **options)]
        assert found == [[{2: 2, 3: 4}[n] for n in scene.labels if n > 1] for scene in VAL]
    assert classes_of(source) == ["__background__", "red", "green", "N/A", "blue"]


def test_roboflows_coco_files_are_numbered_by_name_without_a_stale_warning(tmp_path):
    write_coco(tmp_path / "train/_annotations.coco.json", TRAIN, (2, 5, 3))
    source = write_coco(tmp_path / "valid/_annotations.coco.json", VAL, (2, 0, 1))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*category's id")
        assert_boxes(samples(source), VAL, (2, 5, 3))
        write_coco(tmp_path / "train/_annotations.coco.json", TRAIN, (3, 2, 1))
        assert_boxes(samples(source), VAL, (3, 2, 1))
    assert f"numbered as in {tmp_path}/train/_annotations" in cli("check", source).stdout


def test_images_beside_their_coco_file_win_over_those_of_another_dataset(tmp_path):
    for other in "test", "test_images":
        write_pictures(TRAIN, tmp_path / other)
    assert_boxes(samples(write_coco(tmp_path / "own/test.json", VAL, (1, 2, 3))), VAL)


def test_a_class_that_the_training_data_lacks_takes_none_of_its_labels(tmp_path):
    training = coco_of(TRAIN)
    training["categories"][2]["name"] = "cyan"
    write_json(tmp_path / "train.json", training)
    source = write_coco(tmp_path / "val.json", VAL, (1, 2, 3))
    with pytest.raises(
        batchbus.Error, match=r"1 class \(blue\) that .*train.json lacks.*--classes"
    ):
        samples(source)
    names = write_names(tmp_path / "names.txt", ["red", "green", "cyan", "blue"])
    assert_boxes(samples(source, classes=names), VAL, (1, 2, 4))
    assert_boxes(samples(write_coco(tmp_path / "test.json", VAL, (1, 2, 7))), VAL, (1, 2, 7))


def test_a_name_that_two_training_classes_have_is_not_guessed(tmp_path):
    training = coco_of(TRAIN)
    training["categories"].append({"id": 4, "name": "red"})
    write_json(tmp_path / "train.json", training)
    with pytest.raises(batchbus.Error, match=r"\(red\) occurs twice"):
        samples(write_coco(tmp_path / "val.json", VAL, (3, 2, 1)))


def test_boxes_are_checked_against_training_data_that_was_served_from_elsewhere(tmp_path):
    samples(write_coco(tmp_path / "a/all.json", TRAIN, (1, 2, 5)))
    assert_boxes(samples(write_coco(tmp_path / "b/val.json", VAL, (1, 2, 5))), VAL, (1, 2, 5))
    with pytest.raises(batchbus.Error, match=r"other labels than .*a/all.json.*--classes"):
        samples(write_coco(tmp_path / "c/val.json", VAL, (1, 2, 3)))


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_yolo_splits_with_their_own_lists_get_the_training_labels(tmp_path, layout):
    for split, scenes, names in ("train", TRAIN, NAMES), ("val", VAL, OTHER_ORDER):
        images, labels = (
            tmp_path / layout.format(split=split, kind=x) for x in ("images", "labels")
        )
        write_yolo(scenes, images, labels, names)
        write_names(labels / "classes.txt", names)
    assert_boxes(samples(tmp_path / "val"), VAL)
    pinned = write_names(tmp_path / "names.txt", ["green", "other", "blue", "red"])
    assert_boxes(samples(tmp_path / "val", classes=pinned), VAL, (4, 1, 3))
    with pytest.raises(batchbus.Error, match=r"1 class \(green\) that --classes lacks"):
        samples(tmp_path / "val", classes=write_names(tmp_path / "few.txt", ["red", "blue"]))
    (tmp_path / "data.yaml").write_text("names: [red, green, blue]")
    with pytest.raises(batchbus.Error, match=r"data.yaml.*classes.txt, which number them differ"):
        samples(tmp_path / "val")


def test_a_yolo_folder_that_may_belong_to_the_training_data_is_not_shifted_silently(tmp_path):
    for split, names in ("train", NAMES), ("night", OTHER_ORDER):
        write_yolo(VAL, tmp_path / split / "images", tmp_path / split / "labels", names)
        write_names(tmp_path / split / "classes.txt", names)
    with pytest.raises(batchbus.Error, match=r"otherwise than .*train.*--classes"):
        samples(tmp_path / "night")


def test_a_table_that_names_its_classes_in_another_order_gets_the_training_labels(tmp_path):
    for split, names in ("train", NAMES), ("validation", OTHER_ORDER):
        label = datasets.ClassLabel(names=list(names))
        box = datasets.List(datasets.Value("float32"), 4)
        datasets.Dataset.from_dict(
            {
                "image": [{"bytes": png(x.picture)} for x in VAL],
                "bbox": [x.boxes for x in VAL],
                "category": [[names.index(NAMES[n - 1]) for n in x.labels] for x in VAL],
            },
            datasets.Features(
                image=datasets.Image(), bbox=datasets.List(box), category=datasets.List(label)
            ),
        ).to_parquet(tmp_path / f"{split}-00000.parquet")
    assert_boxes(samples(tmp_path / "validation-00000.parquet", box_format="xyxy"), VAL)


def assert_images_alone(source, **options):
    assert all(isinstance(label, np.integer) for _, label in samples(source, **options))


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_yolos_folder_of_images_gives_its_boxes(tmp_path, layout):
    root = tmp_path / "a"
    for split, scenes, names in ("train", TRAIN, NAMES), ("val", VAL, OTHER_ORDER):
        images, labels = (root / layout.format(split=split, kind=x) for x in ("images", "labels"))
        write_yolo(scenes, images, labels, names)
        write_names(labels / "classes.txt", names)
    archive = shutil.make_archive(str(root), "zip", root)
    for source in images, f"{archive}/{images.relative_to(root)}":
        assert_boxes(samples(source), VAL)
    assert_images_alone(images, layout="unlabelled")


def test_a_folder_of_images_gives_its_masks_once_it_has_them(tmp_path):
    write_pictures(TRAIN, tmp_path / "images/train")
    assert_images_alone(tmp_path / "images/train")
    write_pictures(TRAIN, tmp_path / "images/train", tmp_path / "masks/train")
    assert_masks(samples(tmp_path / "images/train"), TRAIN)
    assert_images_alone(tmp_path / "images/train", mask_column="none")


def test_no_folder_of_images_gets_the_masks_of_another_split(tmp_path):
    write_pictures(TRAIN, tmp_path / "train_images", tmp_path / "train_masks")
    write_pictures(VAL, tmp_path / "test_images")
    assert_masks(samples(tmp_path), TRAIN)
    assert_images_alone(tmp_path / "test_images")
    write_pictures(VAL, tmp_path / "val_images", tmp_path / "val_masks")
    assert_masks(samples(tmp_path / "val_images"), VAL)
    assert_masks(samples(tmp_path, mask_column="val_masks"), VAL)


def test_class_folders_beside_masks_are_not_taken_for_either(tmp_path):
    for name in "crow", "wren":
        write_pictures(VAL, tmp_path / "images" / name, tmp_path / "segmentations" / name)
    with pytest.raises(batchbus.Error, match=r"may be class folders.*--mask-column none"):
        samples(tmp_path / "images")
    assert classes_of(tmp_path / "images", mask_column="none") == ["crow", "wren"]


def test_yolo_labels_among_their_images_give_boxes(tmp_path):
    for split, scenes, names in ("train", TRAIN, NAMES), ("val", VAL, OTHER_ORDER):
        write_yolo(scenes, tmp_path / split, tmp_path / split, names)
        for file in list((tmp_path / split).iterdir()):
            file.rename(file.with_name(f"{split}_{file.name}"))
        write_names(tmp_path / split / "classes.txt", names)
    assert_boxes(samples(tmp_path / "val"), VAL)
    assert_images_alone(tmp_path / "val", layout="unlabelled")


def test_yolo_labels_that_cannot_be_read_where_they_lie_are_refused(tmp_path):
    for name in "day", "night":
        write_yolo(VAL, tmp_path / "a" / name, tmp_path / "a" / name)
    with pytest.raises(batchbus.Error, match=r"a/day has YOLO labels among its images.*Name it"):
        samples(tmp_path / "a")
    assert classes_of(tmp_path / "a", layout="classes") == ["day", "night"]
    files = [(file.name, file.read_bytes()) for file in sorted((tmp_path / "a/day").iterdir())]
    for name in "b.tar", "c.tgz":
        with pytest.raises(batchbus.Error, match=r"YOLO labels in its .txt files.*Unpack it"):
            samples(write_tar(tmp_path / name, files))
    assert len(samples(tmp_path / "b.tar", layout="sidecars")) == len(VAL)


def test_other_numbers_beside_images_stay_text(tmp_path):
    write_pictures(VAL[:1], tmp_path)
    (tmp_path / "000.txt").write_text("0 1 0 1 1")
    assert samples(tmp_path, fields=("txt",)) == [["0 1 0 1 1"]]


def in_white(scenes):
    return [np.where(scene.mask, 255, 0).astype("uint8") for scene in scenes]


def write_masked(kind, root, split, scenes, masks):
    """Return the source of that split, and the options that it needs."""
    names = [f"{number:03}.png" for number in range(len(scenes))]
    if kind in ("parquet", "tar", "tgz"):
        stored = {"image": [png(x.picture) for x in scenes], "mask": list(map(png, masks))}
        if kind == "parquet":
            pq.write_table(pa.table(stored), root / f"{split}-000.parquet")
        else:
            files = zip(names, *stored.values(), strict=True)
            members = [x for n, a, b in files for x in [(n, a), (n.replace(".", ".seg."), b)]]
            write_tar(root / f"{split}-000.{kind}", members)
        return root / f"{split}-000.{kind}", {}
    if kind == "lists":
        names = [split + name for name in names]
        (root / "ImageSets/Segmentation").mkdir(parents=True, exist_ok=True)
        write_names(root / f"ImageSets/Segmentation/{split}.txt", names)
    folder = root if kind == "lists" else root / split
    for name, scene, mask in zip(names, scenes, masks, strict=True):
        save(scene.picture, folder / "images" / name)
        save(mask, folder / "masks" / name)
    if kind != "manifest":
        return root / split, {}
    rows = [f"images/{name},masks/{name}" for name in names]
    return write_names(root / f"{split}.csv", ["image,mask", *rows]), {"base": folder}


@pytest.mark.parametrize("kind", ["folders", "lists", "manifest", "parquet", "tar", "tgz"])
def test_white_in_held_out_masks_means_what_it_does_in_the_training_masks(tmp_path, kind):
    source, options = write_masked(kind, tmp_path, "val", VAL, in_white(VAL))
    for training, white in ([x.mask for x in TRAIN], 255), (in_white(TRAIN), 1):
        write_masked(kind, tmp_path, "train", TRAIN, training)
        if kind == "manifest":  # A running stream notices a new manifest, but not its new files.
            options["seed"] = white
        for (_, mask), scene in zip(samples(source, **options), VAL, strict=True):
            np.testing.assert_array_equal(mask, np.where(scene.mask, white, 0))


def test_held_out_masks_without_classes_need_readable_training_masks(tmp_path):
    write_masked("folders", tmp_path, "train", TRAIN[:3], [x.picture for x in TRAIN[:3]])
    source, _ = write_masked("folders", tmp_path, "val", VAL, in_white(VAL))
    with pytest.raises(batchbus.Error, match=r"training data.*cannot be read.*mask_values"):
        samples(source)
    assert samples(source, {"image": {"steps": [], "mask_values": "binary"}})[0][1].max() == 1
    source, _ = write_masked("folders", tmp_path, "test", VAL, [x.mask for x in VAL])
    assert_masks(samples(source), VAL)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_saved_index_that_left_ragged_lists_out_is_built_again(serve, tmp_path, suffix):
    ids, file = [[7], [8, 9]], tmp_path / f"a.{suffix}"
    table = pa.table({"image": [png(x.picture) for x in VAL[:2]], "label": [0, 1], "ids": ids})
    if suffix == "parquet":
        pq.write_table(table, file)
    else:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
    serve(file, *PLAIN).kill()
    (listing,) = tmp_path.glob(".cache/*/*/listings/*")
    set_texts(listing, {"columns": ["label"], "ragged": ["ids"]})
    serve(file, *PLAIN)
    with batchbus.Consumer("s", 1, framework="numpy", fields=("ids", "label")) as loader:
        assert [row[0].tolist() for row, _ in loader] == ids
    assert b"\6ragged" not in listing.read_bytes()
