"""Boxes and masks from each kind of source, as people store them."""

import csv
import io
import json
import shutil
import tarfile

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter, ImageOps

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
    with_palette,
    write_both,
    write_json,
    write_lines,
    write_pictures,
    write_yolo,
)

pytestmark = pytest.mark.usefixtures("stops_streams")

SCENES = make_scenes(8)


def png(picture):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, "PNG")
    return file.getvalue()


def test_coco_keeps_its_ids_crowds_and_images_without_objects(tmp_path):
    write_pictures(SCENES, tmp_path / "train2017")
    write_pictures(make_scenes(8, 1), tmp_path / "images")
    coco = coco_of(SCENES, (1, 4, 6))
    coco["annotations"][1] |= {"iscrowd": 1, "segmentation": {"counts": [1, 2]}}
    source = write_json(tmp_path / "annotations/instances_train2017.json", coco)
    assert_boxes(found := samples(source), SCENES, (1, 4, 6))
    assert [target["image_id"] for _, target in found] == list(range(100, 108))
    assert found[0][1]["iscrowd"].tolist() == [0, 1, 0]
    with batchbus.load(source, [], 2) as loader:
        assert loader.dataset.classes == [
            "__background__",
            "red",
            "N/A",
            "N/A",
            "green",
            "N/A",
            "blue",
        ]
    with pytest.raises(batchbus.Error, match="Instance masks and keypoints are not supported"):
        samples(source, fields=("image", "masks"))


def test_no_coco_category_becomes_the_background(tmp_path):
    write_pictures(SCENES, tmp_path)
    with pytest.warns(UserWarning, match=r"each label is its category's id \+ 1"):
        assert_boxes(samples(write_json(tmp_path / "a.json", coco_of(SCENES, (0, 1, 2)))), SCENES)
    roboflow = coco_of(SCENES)
    roboflow["categories"] = [
        {"id": 0, "name": "things", "supercategory": "none"},
        *(each | {"supercategory": "things"} for each in roboflow["categories"]),
    ]
    assert_boxes(samples(write_json(tmp_path / "_annotations.coco.json", roboflow)), SCENES)


def test_check_names_each_bad_annotation(tmp_path):
    write_pictures(SCENES, tmp_path)
    coco = coco_of(SCENES)
    by_image = {each["image_id"] - 100: each for each in coco["annotations"]}
    by_image[0]["bbox"] = [5, 5, -2, 4]
    by_image[1]["category_id"] = 77
    by_image[2]["bbox"] = [500, 5, 2, 4]
    by_image[4]["bbox"] = [1, 2, 3]
    coco["images"][5]["width"] += 1
    by_image[6]["bbox"] = [0.1, 0.2, 0.3, 0.4]
    coco["annotations"].append(by_image[0] | {"image_id": 999})
    result = cli("check", write_json(tmp_path / "a.json", coco))
    output = result.stdout + result.stderr
    assert result.returncode == 1
    for part in (
        f"annotation 3 (id {by_image[0]['id']}) of a.json has the box [5, 5, -2, 4]",
        "has the category_id 77",
        "lies outside the picture",
        "not four numbers",
        "005.png: it has",
        "has numbers from 0 to 1",
        "1 annotation whose image is not listed",
    ):
        assert part in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda coco: coco["images"].append(coco["images"][0]), "two images with the id 100"),
        (lambda coco: [x.pop("bbox") for x in coco["annotations"]], "instance masks, keypoints"),
        (lambda coco: [x.update(file_name="no.png") for x in coco["images"]], "--base"),
    ],
)
def test_a_coco_file_that_cannot_be_served_says_why(tmp_path, change, message):
    write_pictures(SCENES, tmp_path)
    change(coco := coco_of(SCENES))
    with pytest.raises(batchbus.Error, match=message):
        samples(write_json(tmp_path / "a.json", coco))


def test_yolo_splits_come_from_folders_lists_or_roboflows_layout(tmp_path):
    others = make_scenes(3, 1)
    for split, scenes in ("train", SCENES), ("val", others):
        write_yolo(scenes, tmp_path / "a/images" / split, tmp_path / "a/labels" / split)
    config = "path: ../elsewhere # root\nnames:\n  0: red\n  1: green\n  2: blue\n"
    (tmp_path / "a/data.yaml").write_text(config + "train: images/train\nval: C:\\x\\images\\val\n")
    assert_boxes(samples(tmp_path / "a/train"), SCENES)
    assert_boxes(samples(tmp_path / "a/val"), others)
    with pytest.raises(batchbus.Error, match=r"holds the splits train and val\. .*a/train"):
        samples(tmp_path / "a/data.yaml")

    write_yolo(SCENES, tmp_path / "b/images", tmp_path / "b/labels")
    (tmp_path / "b/data.yaml").write_text(config + "train: one.txt\nval: two.txt\n")
    (tmp_path / "b/two.txt").write_text("./images/001.png\n/home/x/b/images/002.png\n")
    assert_boxes(samples(tmp_path / "b/val"), SCENES[1:3])

    write_yolo(SCENES, tmp_path / "c/valid/images", tmp_path / "c/valid/labels")
    (tmp_path / "c/data.yaml").write_text("val: ../valid/images\nnames: ['red', 'green', 'blue']\n")
    with batchbus.load(tmp_path / "c/valid", [], 2) as loader:
        assert loader.dataset.classes == ["__background__", *NAMES]
    archive = shutil.make_archive(str(tmp_path / "c"), "zip", tmp_path / "c")
    assert_boxes(samples(f"{archive}/valid"), SCENES)


def test_check_names_the_line_of_a_bad_yolo_label(tmp_path):
    write_yolo(SCENES, tmp_path / "images", tmp_path / "labels")
    (tmp_path / "data.yaml").write_text("names: [red, green, blue]\n")
    for name, text in {
        "001": "0 .5 .5 .1 .1\n3 .5 .5 .1 .1",
        "002": "0 .1 .1 .5 .1 .5 .5 .1 .5",
        "004": "0 20 20 10 10",
    }.items():
        (tmp_path / f"labels/{name}.txt").write_text(text)
    output = cli("check", tmp_path).stdout
    assert "001.txt, line 2, has the class 3" in output
    assert "002.txt, line 1, has an outline or keypoints" in output
    assert "004.txt, line 1, lies outside the picture" in output


def test_masks_give_their_indices_from_any_file(tmp_path):
    write_pictures(SCENES, tmp_path / "JPEGImages")
    kinds = [
        (".png", with_palette),
        ("_mask.PNG", Image.fromarray),
        (".png", lambda mask: Image.fromarray(mask.astype("uint16"))),
        (".png", lambda mask: Image.fromarray(mask).convert("RGB")),
        (".tif", Image.fromarray),
        (".bmp", with_palette),
        (".png", lambda mask: Image.fromarray(mask).convert("LA")),
    ]
    for number, (ending, picture) in enumerate(kinds):
        save(picture(SCENES[number].mask), tmp_path / f"SegmentationClass/{number:03}{ending}")
    with pytest.warns(UserWarning, match=r"1 image \(JPEGImages/007.png\) without a mask"):
        assert_masks(samples(tmp_path), SCENES[:7])


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_white_in_binary_masks_is_the_class_1(tmp_path, suffix):
    write_pictures(SCENES, tmp_path / "images")
    for number, scene in enumerate(SCENES):
        white = np.where(scene.mask, 255, 0).astype("uint8")
        save(white, tmp_path / f"masks/{number:03}.{suffix}", quality=95)
    for (_, mask), scene in zip(samples(tmp_path), SCENES, strict=True):
        np.testing.assert_array_equal(mask, scene.mask > 0)
    if suffix == "png":
        recipe = {"image": {"steps": [], "mask_values": "indices"}}
        assert samples(tmp_path, recipe)[0][1].max() == 255


def test_a_mask_of_colours_or_of_another_size_is_a_bad_sample(tmp_path):
    write_pictures(SCENES, tmp_path / "images", tmp_path / "masks")
    save(SCENES[0].picture, tmp_path / "masks/000.png")
    save(SCENES[1].mask[1:], tmp_path / "masks/001.png")
    with pytest.warns(batchbus.SkippedSampleWarning) as caught:
        assert_masks(samples(tmp_path), SCENES[2:])
    assert "it has colours" in (text := " ".join(str(each.message) for each in caught))
    assert "and its mask has" in text


@pytest.mark.parametrize("orientation", [3, 6])
def test_labels_belong_to_the_picture_as_it_is_shown(tmp_path, orientation):
    manifest = write_both(SCENES[:2], tmp_path)
    exif = Image.Exif()
    exif[0x112] = orientation
    for name, upright in ("images/000", SCENES[0].picture), ("masks/001", SCENES[1].mask):
        stored = Image.fromarray(upright).rotate(90 if orientation == 6 else 180, expand=True)
        path = save(stored, tmp_path / f"{name}.png", exif=exif)
        np.testing.assert_array_equal(ImageOps.exif_transpose(Image.open(path)), upright)
    found = samples(manifest, box_format="xyxy")
    assert_boxes([each[:2] for each in found], SCENES[:2])
    assert_masks([each[::2] for each in found], SCENES[:2])
    if orientation == 6:
        with pytest.raises(batchbus.Error, match="leave --ignore-exif out"):
            samples(manifest, box_format="xyxy", ignore_exif=True, on_error="fail")


def test_manifests_hold_boxes_in_several_ways(tmp_path):
    write_pictures(SCENES, tmp_path)
    (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    nested, objects = [], []
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file, delimiter=";").writerow(["File", "BBoxes", "Labels"])
        for number, scene in enumerate(SCENES):
            name, numbers = f"{number:03}.png", [label - 1 for label in scene.labels]
            row = [name, [tuple(box) for box in scene.boxes], [NAMES[n] for n in numbers]]
            csv.writer(file, delimiter=";").writerow(row)
            nested.append(
                {"file_name": name, "objects": {"bbox": scene.xywh(), "categories": numbers}}
            )
            each = [{"category_id": label, "bbox": box} for label, *box in scene.yolo()]
            objects.append({"image": name, "annotations": each})
    classes = tmp_path / "classes.txt"
    assert_boxes(samples(tmp_path / "a.csv", box_format="xyxy", classes=classes), SCENES)
    assert_boxes(samples(write_lines(tmp_path / "b.jsonl", nested), box_format="xywh"), SCENES)
    source = write_lines(tmp_path / "c.jsonl", objects)
    assert_boxes(samples(source, box_format="normalized-cxcywh"), SCENES)
    with pytest.warns(UserWarning, match="name their format with --box-format"):
        samples(tmp_path / "b.jsonl")
    (tmp_path / "d.csv").write_text('path,bbox\n000.png,"[1,1,5,5]"\n000.png,"[2,2,6,6]"\n')
    with pytest.raises(batchbus.Error, match="a row for each box"):
        samples(tmp_path / "d.csv", box_format="xyxy")


@pytest.mark.parametrize("is_list_of_structs", [False, True])
def test_hugging_faces_tables_hold_boxes(tmp_path, is_list_of_structs):
    box, label = datasets.List(datasets.Value("float32"), 4), datasets.ClassLabel(names=list(NAMES))
    objects = [{"bbox": x.xywh(), "category": [n - 1 for n in x.labels]} for x in SCENES]
    kind = {"bbox": datasets.List(box), "category": datasets.List(label)}
    if is_list_of_structs:
        objects = [
            [dict(zip(row, each, strict=True)) for each in zip(*row.values(), strict=True)]
            for row in objects
        ]
        kind = datasets.List({"bbox": box, "category": label})
    table = datasets.Dataset.from_dict(
        {"image_id": range(5, 13), "image": [{"bytes": png(x.picture)} for x in SCENES]}
        | {"objects": objects},
        datasets.Features(image_id=datasets.Value("int64"), image=datasets.Image(), objects=kind),
    )
    table.to_parquet(tmp_path / "a.parquet")
    table.save_to_disk(tmp_path / "saved")
    for source in tmp_path / "a.parquet", tmp_path / "saved":
        assert_boxes(found := samples(source, box_format="xywh"), SCENES)
        assert [target["image_id"] for _, target in found] == list(range(5, 13))
    with batchbus.load(tmp_path / "a.parquet", [], 2, box_format="xywh") as loader:
        assert loader.dataset.classes == ["__background__", *NAMES]


def test_tables_and_shards_hold_masks(tmp_path):
    write_pictures(SCENES, tmp_path / "images", tmp_path / "masks")
    paths = {key: [f"{key}s/{n:03}.png" for n in range(8)] for key in ("image", "mask")}
    rows = (f"{image},{mask}\n" for image, mask in zip(*paths.values(), strict=True))
    (tmp_path / "a.csv").write_text("Image,Mask Path\n" + "".join(rows))
    pq.write_table(pa.table(paths), tmp_path / "b.parquet")
    stored = {
        "image": [png(x.picture) for x in SCENES],
        "annotation": [png(with_palette(x.mask)) for x in SCENES],
    }
    pq.write_table(pa.table(stored), tmp_path / "c.parquet")
    with tarfile.open(tmp_path / "d.tar", "w") as shard:
        for number, scene in enumerate(SCENES):
            labels = {"boxes": scene.boxes, "labels": [n - 1 for n in scene.labels]}
            parts = {"png": stored["image"][number], "seg.png": stored["annotation"][number]}
            for suffix, content in (parts | {"json": json.dumps(labels).encode()}).items():
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))
    for name in "a.csv", "b.parquet", "c.parquet", "d.tar":
        assert_masks(samples(tmp_path / name), SCENES)
    assert_boxes(samples(tmp_path / "d.tar", box_format="xyxy", mask_column="none"), SCENES)
    assert samples(tmp_path / "a.csv", mask_column="none")[0][1] == "masks/000.png"


@pytest.mark.parametrize("cache", ["raw", "decoded"])
def test_a_cache_follows_a_changed_mask(tmp_path, cache):
    write_pictures(SCENES, tmp_path / "images", tmp_path / "masks")
    options = {"framework": "numpy", "dtype": "uint8", "buffer": 1}
    with batchbus.load(tmp_path, ["RandomHorizontalFlip"], 1, cache=cache, **options) as loader:
        for _ in range(2):
            assert sum(int(mask.sum()) for _, mask in loader) == sum(x.mask.sum() for x in SCENES)
        for number, scene in enumerate(SCENES):
            save(np.full_like(scene.mask, 9), tmp_path / f"masks/{number:03}.png")
        list(loader)  # Some of it may have been prepared ahead.
        assert all((mask == 9).all() for _, mask in loader)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ([lambda picture: picture], "steps in Python, whose geometry is unknown"),
        ({"image": {"steps": [], "views": 2}}, "without views"),
        (["Mosaic"], "Mosaic joins several samples"),
        (["RandomIoUCrop"], "RandomIoUCrop needs boxes"),
    ],
)
def test_a_recipe_that_cannot_move_the_labels_is_refused(tmp_path, recipe, message):
    write_pictures(SCENES[:1], tmp_path / "images", tmp_path / "masks")
    with pytest.raises(batchbus.Error, match=message):
        samples(tmp_path, recipe)


def test_preview_draws_boxes_and_masks(tmp_path):
    manifest = write_both(SCENES, tmp_path)
    for number, scene in enumerate(SCENES):
        save(np.full_like(scene.picture, 90), tmp_path / f"images/{number:03}.png")

    def coloured_share(*options):
        result = cli("preview", manifest, "--output", tmp_path / "sheet.png", *options)
        assert result.returncode == 0, result.stderr
        return (np.ptp(np.asarray(Image.open(tmp_path / "sheet.png")), axis=2) > 50).mean()

    assert coloured_share("--mask-column", "none") == 0
    assert 0 < coloured_share("--mask-column", "none", "--box-format", "xyxy") < coloured_share()


def test_soft_or_rare_foregrounds_keep_their_class(tmp_path):
    for name in "soft", "rare":
        write_pictures(SCENES, tmp_path / name / "images")
    for number, scene in enumerate(SCENES):
        white = Image.fromarray(np.where(scene.mask, 255, 0).astype("uint8"))
        save(white.filter(ImageFilter.GaussianBlur(0.6)), tmp_path / f"soft/masks/{number:03}.png")
        save(
            (scene.mask > 0).astype("uint8") * (number == 1),
            tmp_path / f"rare/masks/{number:03}.png",
        )
    for (_, mask), scene in zip(samples(tmp_path / "soft"), SCENES, strict=True):
        np.testing.assert_array_equal(mask, scene.mask > 0)
    assert [int(mask.max()) for _, mask in samples(tmp_path / "rare")] == [0, 1, 0, 0, 0, 0, 0, 0]


def test_boxes_without_a_known_key_for_their_class_get_no_guessed_label(tmp_path):
    write_pictures(SCENES[:1], tmp_path)
    objects = [{"bbox": box, "kind": n - 1} for box, n in zip(*SCENES[0][1:], strict=True)]
    source = write_lines(tmp_path / "a.jsonl", [{"image": "000.png", "objects": objects}])
    with pytest.raises(batchbus.Error, match="Name the key of its class with --label-column"):
        samples(source, box_format="xyxy", on_error="fail")
    assert_boxes(samples(source, box_format="xyxy", label_column="kind"), SCENES[:1])
    assert_boxes(samples(source, box_format="xyxy", label_column="none"), SCENES[:1], (1, 1, 1))


def test_no_split_is_served_as_another(tmp_path):
    write_yolo(SCENES, tmp_path / "images", tmp_path / "labels")
    (tmp_path / "data.yaml").write_text(
        "names: [a, b, c]\ntrain: ../train/images\nval: ../valid/images"
    )
    with pytest.raises(batchbus.Error, match='has no split "val"'):
        samples(tmp_path / "val")
    for name, text in ("train", "000.png\n001"), ("val", "images/002.png"):
        (tmp_path / f"{name}.txt").write_text(text)
    with pytest.raises(batchbus.Error, match="holds the splits train and val"):
        samples(tmp_path)
    (tmp_path / "labels/004.txt").rename(tmp_path / "labels/4.txt")
    with pytest.warns(UserWarning, match=r"1 file \(labels/4.txt\) with the name of no image"):
        assert_boxes(samples(tmp_path / "val"), SCENES[2:3])
    write_pictures(others := make_scenes(8, 1), tmp_path / "val_images")
    assert_boxes(samples(write_json(tmp_path / "val.json", coco_of(others))), others)
