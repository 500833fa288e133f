package io.batchbus.producer;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.batch.Node;
import io.batchbus.reader.SharedTensor;
import java.lang.foreign.MemorySegment;
import java.lang.reflect.RecordComponent;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Turns a batch into a tree, or refuses it by its path in the batch. */
final class BatchCapture {
  private static final int MAX_DEPTH = 32;

  private BatchCapture() {}

  static Node of(@Nullable Object batch) {
    return node(batch, "batch", 0);
  }

  private static Node node(@Nullable Object value, String path, int depth) {
    if (depth > MAX_DEPTH) {
      throw refused(path, "nested over %d deep. Does it contain itself?".formatted(MAX_DEPTH));
    }
    return switch (value) {
      case SharedTensor tensor ->
          new Node.Tensor(
              tensor.type(),
              LongStream.of(tensor.shape()).boxed().toList(),
              tensor.data(),
              Node.Tensor.PRIVATE);
      case boolean[] truths -> {
        byte[] bytes = new byte[truths.length];
        for (int i = 0; i < bytes.length; i++) {
          bytes[i] = (byte) (truths[i] ? 1 : 0);
        }
        yield vector(ElementType.BOOL, MemorySegment.ofArray(bytes));
      }
      case short[] array -> vector(ElementType.INT16, MemorySegment.ofArray(array));
      case int[] array -> vector(ElementType.INT32, MemorySegment.ofArray(array));
      case long[] array -> vector(ElementType.INT64, MemorySegment.ofArray(array));
      case float[] array -> vector(ElementType.FLOAT32, MemorySegment.ofArray(array));
      case double[] array -> vector(ElementType.FLOAT64, MemorySegment.ofArray(array));
      case Object[] items -> node(Arrays.asList(items), path, depth);
      case List<?> items -> branch(Node.Kind.LIST, "", List.of(), items, path, depth);
      case Map<?, ?> map -> {
        List<Node.Value> keys =
            map.keySet().stream().map(key -> plain(key, path + " key")).toList();
        yield branch(Node.Kind.DICT, "", keys, new ArrayList<>(map.values()), path, depth);
      }
      case Record record -> namedTuple(record, path, depth);
      case null, default -> plain(value, path);
    };
  }

  private static Node.Value plain(@Nullable Object value, String path) {
    return new Node.Value(
        switch (value) {
          case null -> null;
          case Boolean _, BigInteger _ -> value;
          case Byte _, Short _, Integer _, Long _ -> ((Number) value).longValue();
          case Float _, Double _ -> ((Number) value).doubleValue();
          case CharSequence text -> text.toString();
          case byte[] bytes -> new Node.Bytes(ByteBuffer.wrap(bytes));
          default ->
              throw refused(
                  path,
                  "a %s. A batch may hold SharedTensors, arrays, numbers, strings and null, and"
                          .formatted(value.getClass().getTypeName())
                      + " lists, maps and records of them");
        });
  }

  private static Node vector(ElementType type, MemorySegment data) {
    return new Node.Tensor(
        type, List.of(data.byteSize() / type.byteSize()), data, Node.Tensor.PRIVATE);
  }

  private static Node namedTuple(Record record, String path, int depth) {
    List<Node.Value> keys = new ArrayList<>();
    List<@Nullable Object> values = new ArrayList<>();
    for (RecordComponent component : record.getClass().getRecordComponents()) {
      keys.add(new Node.Value(component.getName()));
      try {
        var accessor = component.getAccessor();
        boolean _ = accessor.trySetAccessible();
        values.add(accessor.invoke(record));
      } catch (ReflectiveOperationException e) {
        throw new BatchbusException(
            "cannot share %s: its record cannot be read. Make it public, or use a Map"
                .formatted(path),
            e);
      }
    }
    String name = record.getClass().getSimpleName();
    return branch(Node.Kind.NAMED_TUPLE, name, keys, values, path, depth);
  }

  private static Node branch(
      Node.Kind kind, String name, List<Node.Value> keys, List<?> values, String path, int depth) {
    Node.Branch branch = new Node.Branch(kind, name, keys, new ArrayList<>(), false);
    for (Object value : values) {
      String where = path + "." + branch.label(branch.children().size());
      branch.children().add(node(value, where, depth + 1));
    }
    return branch;
  }

  private static BatchbusException refused(String path, String what) {
    return new BatchbusException("cannot share %s: it is %s".formatted(path, what));
  }
}
