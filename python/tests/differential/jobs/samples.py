"""Small data and tokenizers, made on the spot."""

import io
import string
import tarfile

import numpy as np

WORDS = list(string.ascii_lowercase)
PICTURES = 24


def pixels(index):
    return np.random.default_rng(index).integers(0, 256, (32, 32, 3), np.uint8)


def write_pictures(folder):
    """Each picture is a class of its own, so that its label tells which it is."""
    from PIL import Image

    for index in range(PICTURES):
        (folder / f"{index:02}").mkdir(parents=True)
        Image.fromarray(pixels(index)).save(folder / f"{index:02}/picture.png")


def write_shards(folder):
    """Write the pictures as four tars for webdataset."""
    from PIL import Image

    for shard in range(4):
        with tarfile.open(folder / f"shard-{shard}.tar", "w") as tar:
            for index in range(shard, PICTURES, 4):
                picture = io.BytesIO()
                Image.fromarray(pixels(index)).save(picture, "png")
                for suffix, data in ("png", picture.getvalue()), ("cls", b"%d" % index):
                    member = tarfile.TarInfo(f"{index:02}.{suffix}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def shards(folder):
    return str(folder / "shard-{0..3}.tar")


def sentence(index, words):
    return " ".join(np.random.default_rng(index).choice(WORDS, words))


def bert_tokenizer(**options):
    import transformers

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    return transformers.BertTokenizer({token: n for n, token in enumerate(tokens)}, **options)


def gpt2_tokenizer():
    import transformers

    space = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}"
    tokens = ["<|endoftext|>", space, *WORDS, *(space + word for word in WORDS)]
    vocabulary = {token: n for n, token in enumerate(tokens)}
    merges = [(space, word) for word in WORDS]
    return transformers.GPT2Tokenizer(vocabulary, merges, pad_token="<|endoftext|>")
