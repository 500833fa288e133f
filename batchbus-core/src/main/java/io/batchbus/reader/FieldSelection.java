package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.batch.Node;
import io.batchbus.text.Printable;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/**
 * Picks a reader's fields from a batch. Without fields it keeps the batch as it is.
 *
 * @param onRequest fields that a batch has only if the reader names them
 */
record FieldSelection(String stream, List<String> fields, List<String> onRequest) {
  private static final String PADDING = "padding";

  /** Stands for the mask until it is known. A batch's own field of that name comes first. */
  private static final Node MASK = new Node.Value(FieldSelection.class);

  Node pick(Node root) {
    if (fields.isEmpty()) {
      if (onRequest.isEmpty() || !(root instanceof Node.Branch all)) {
        return root;
      }
      List<String> usual = all.labels().stream().filter(name -> !onRequest.contains(name)).toList();
      return new FieldSelection(stream, usual, onRequest).pick(root);
    }
    List<Node> children = new ArrayList<>();
    for (String field : fields) {
      Optional<Node> found = root.find(field);
      if (found.isEmpty() && !field.equals(PADDING)) {
        String offered =
            root instanceof Node.Branch branch ? String.join(", ", branch.labels()) : "none";
        throw new BatchbusException(
            Printable.of(
                "stream \"%s\" has no field \"%s\". It has: %s".formatted(stream, field, offered)));
      }
      children.add(found.orElse(MASK));
    }
    return Node.Branch.dict(fields, children);
  }

  /** Puts in the mask, if it was asked for. */
  Node markPadding(Node batch, int rows, BitSet padding, Arena arena) {
    if (!(batch instanceof Node.Branch branch)
        || branch.children().stream().noneMatch(MASK::equals)) {
      return batch;
    }
    MemorySegment truths = arena.allocate(rows);
    padding.stream().forEach(row -> truths.set(ValueLayout.JAVA_BOOLEAN, row, true));
    Node mask =
        new Node.Tensor(ElementType.BOOL, List.of((long) rows), truths, Node.Tensor.PRIVATE);
    return branch.with(
        branch.children().stream().map(child -> child.equals(MASK) ? mask : child).toList());
  }
}
