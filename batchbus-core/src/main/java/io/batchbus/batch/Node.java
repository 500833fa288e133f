package io.batchbus.batch;

import io.batchbus.ElementType;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** A batch as a tree that both languages understand. */
public sealed interface Node {
  /** Null, or a Boolean, Long, BigInteger, Double, String or {@link Bytes}. */
  record Value(@Nullable Object value) implements Node {}

  /** Python's {@code bytes}, comparable by content. */
  record Bytes(ByteBuffer content) {}

  /**
   * Elements in row-major order.
   *
   * @param offset where they lie in the pool, or {@link #PRIVATE}
   */
  record Tensor(ElementType type, List<Long> shape, MemorySegment data, long offset)
      implements Node {
    public static final long PRIVATE = -1;

    public long rowBytes() {
      long bytes = type.byteSize();
      for (long length : shape.subList(1, shape.size())) {
        bytes *= length;
      }
      return bytes;
    }
  }

  /** The containers that Python has. */
  enum Kind {
    LIST,
    TUPLE,
    NAMED_TUPLE,
    DICT
  }

  /**
   * A container.
   *
   * @param name that of a named tuple, or of a ragged field
   * @param keys those of a named tuple or a dict
   * @param perRow whether it is a list or tuple with one item for each row
   */
  record Branch(Kind kind, String name, List<Value> keys, List<Node> children, boolean perRow)
      implements Node {
    public static Branch dict(List<String> keys, List<Node> children) {
      return new Branch(Kind.DICT, "", keys.stream().map(Value::new).toList(), children, false);
    }

    public Branch with(List<Node> others) {
      return new Branch(kind, name, keys, others, perRow);
    }

    /** Returns the name of a child as a field. */
    public String label(int child) {
      return String.valueOf(keys.isEmpty() ? Integer.valueOf(child) : keys.get(child).value());
    }

    public List<String> labels() {
      return IntStream.range(0, children.size()).mapToObj(this::label).toList();
    }
  }

  /** Finds a field: a key or a position, or several joined by dots. */
  default Optional<Node> find(String field) {
    if (!(this instanceof Branch branch) || branch.perRow()) {
      return Optional.empty();
    }
    int exact = branch.labels().indexOf(field);
    for (int i = 0; exact < 0 && i < branch.children().size(); i++) {
      Node child = branch.children().get(i);
      for (String label : List.of(branch.label(i), branch.kind() == Kind.DICT ? "" : "" + i)) {
        Optional<Node> found =
            field.startsWith(label + ".")
                ? child.find(field.substring(label.length() + 1))
                : Optional.of(child).filter(_ -> !label.isEmpty() && field.equals(label));
        if (found.isPresent()) {
          return found;
        }
      }
    }
    return exact < 0 ? Optional.empty() : Optional.of(branch.children().get(exact));
  }

  /** Returns the bytes in its tensors. */
  default long tensorBytes() {
    return switch (this) {
      case Value _ -> 0;
      case Tensor tensor -> tensor.data().byteSize();
      case Branch branch -> branch.children().stream().mapToLong(Node::tensorBytes).sum();
    };
  }
}
