"""The authors' interface, without their package's faults."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import batchbus
from batchbus.tensorsocket import TensorConsumer, TensorProducer

pytestmark = pytest.mark.usefixtures("stops_streams")


def test_the_papers_figure_3_runs_with_only_an_import_added(script):
    consumer = script("""
    from batchbus.tensorsocket import SharedLoader

    data_loader = SharedLoader()
    seen = []
    for epoch in range(2):
        for batch_idx, (input, target) in enumerate(data_loader):
            seen.append([batch_idx, *input.shape, *target.tolist()])
    print(seen)
    """)
    producer = script("""
    from torch import ones
    from torch.utils.data import DataLoader
    from batchbus.tensorsocket import TensorProducer

    dataset, epochs = [(ones(3), label) for label in range(30)], 2
    data_loader = DataLoader(dataset)
    producer = TensorProducer(data_loader)
    for _ in range(epochs):
        for _ in producer:
            pass
    producer.join()
    print(producer.epoch)
    """)
    assert consumer.result() == [[index, 1, 3, index] for index in range(30)] * 2
    assert producer.result() == 2


def test_the_arguments_and_attributes_are_the_authors():
    ports = ("6000", "6001", ("6002", "6003"))
    producer = TensorProducer(
        torch.utils.data.DataLoader([(index, f"n{index}") for index in range(50)], 8),
        *ports,
        rubber_band_pct=0.02,
        pack_fn=lambda batch: {"a": batch[0], "b": batch[1]},
        consumer_max_buffer_size=3,
        producer_batch_size=8,
        max_tensor_length=150,
    )
    consumers = [
        TensorConsumer(*ports, unpack_fn=lambda packed: (packed["a"], packed["b"]), batch_size=size)
        for size in (7, 64)
    ]
    assert (len(producer), len(consumers[0]), consumers[0].batch_size) == (7, 8, 7)

    def read(consumer):
        first = [next(consumer) for _ in range(len(consumer))]
        assert (consumer.epoch, consumer.batch_count) == (0, len(consumer))
        return [name for _, names in [*first, *consumer] for name in names]

    with ThreadPoolExecutor() as pool:
        results = pool.map(read, consumers)
        assert [len(list(producer)) for _ in range(2)] == [7, 7]
        producer.join()
        assert list(results) == [[f"n{index}" for index in range(50)] * 2] * 2
    assert consumers[0].epoch == 2
    with pytest.raises(batchbus.StreamClosed, match="all the epochs of its producer"):
        next(consumers[0])
