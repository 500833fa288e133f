package io.batchbus.producer;

import io.batchbus.batch.EncodedBatch;
import io.batchbus.batch.Node;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * Finds the rows of a source's batches, so that consumers can cut them to their own batch sizes.
 *
 * <p>A batch is n rows if each of its tensors has n first, apart from those in a list of n items,
 * one for each row. A list of n tensors that all have n first could be either; what earlier batches
 * showed of its place decides, and otherwise it is taken for n fields.
 */
final class RowFinder {
  private static final int LISTS_TO_TRY = 3;

  private static final class NotRows extends Exception {
    private static final long serialVersionUID = 1;

    NotRows(String why) {
      super(why, null, false, false);
    }
  }

  private final Map<String, Boolean> isPerRow = new HashMap<>();

  EncodedBatch mark(Node root) {
    return mark(root, counts(root));
  }

  EncodedBatch mark(Node root, long rows) {
    return mark(root, List.of(rows));
  }

  private EncodedBatch mark(Node root, List<Long> counts) {
    String why = null;
    for (long rows : counts) {
      Map<String, Boolean> learnt = new HashMap<>();
      try {
        Node marked = check(root, rows, "batch", learnt);
        isPerRow.putAll(learnt);
        return new EncodedBatch(marked, Math.toIntExact(rows), "");
      } catch (NotRows e) {
        why = why == null ? e.getMessage() : why;
      }
    }
    return new EncodedBatch(root, 1, Objects.requireNonNullElse(why, "it holds no tensor or list"));
  }

  /** Returns the numbers of rows that it may have, the likeliest first. */
  private List<Long> counts(Node root) {
    Map<String, Node> nodes = new LinkedHashMap<>();
    walk(root, "batch", nodes);
    List<Long> axes = new ArrayList<>();
    List<Long> lengths = new ArrayList<>();
    for (Map.Entry<String, Node> entry : nodes.entrySet()) {
      if (entry.getValue() instanceof Node.Tensor tensor) {
        axes.addAll(tensor.shape().stream().limit(1).toList());
      } else if (entry.getValue() instanceof Node.Branch list && list.kind() == Node.Kind.LIST) {
        long count = list.children().size();
        if (isPerRow.getOrDefault(entry.getKey(), false)) {
          return List.of(count);
        }
        if (!entry.getKey().equals("batch") || areValues(list)) {
          lengths.add(count); // But a pair of tensors that disagree is not two rows.
        }
      }
    }
    return Stream.concat(axes.stream().limit(1), lengths.stream().limit(LISTS_TO_TRY))
        .distinct()
        .toList();
  }

  private static void walk(Node node, String path, Map<String, Node> nodes) {
    nodes.put(path, node);
    if (node instanceof Node.Branch branch) {
      for (int i = 0; i < branch.children().size(); i++) {
        walk(branch.children().get(i), path + "." + branch.label(i), nodes);
      }
    }
  }

  private Node check(Node node, long rows, String path, Map<String, Boolean> learnt)
      throws NotRows {
    if (node instanceof Node.Tensor tensor && hasRows(node) && tensor.shape().getFirst() != rows) {
      throw new NotRows(
          "%s has %d rows where %d were expected".formatted(path, tensor.shape().getFirst(), rows));
    }
    if (!(node instanceof Node.Branch branch)) {
      return node;
    }
    return branch.kind() == Node.Kind.LIST
        ? checkList(branch, rows, path, learnt)
        : checkFields(branch, rows, path, learnt);
  }

  private Node checkList(Node.Branch list, long rows, String path, Map<String, Boolean> learnt)
      throws NotRows {
    Boolean known = isPerRow.get(path);
    if (list.children().size() != rows) {
      if (Objects.equals(known, true)) {
        throw new NotRows("%s has %d items, not %d".formatted(path, list.children().size(), rows));
      }
      learnt.put(path, false);
      return checkFields(list, rows, path, learnt);
    }
    Node perRow = new Node.Branch(list.kind(), "", List.of(), list.children(), true);
    if (known != null || areValues(list)) {
      return areValues(list) || Objects.equals(known, true)
          ? perRow
          : checkFields(list, rows, path, learnt);
    }
    try {
      Node fields = checkFields(list, rows, path, new HashMap<>());
      return hasRows(fields) ? fields : perRow;
    } catch (NotRows e) {
      learnt.put(path, true);
      return perRow;
    }
  }

  private Node checkFields(Node.Branch branch, long rows, String path, Map<String, Boolean> learnt)
      throws NotRows {
    List<Node> children = new ArrayList<>();
    for (Node child : branch.children()) {
      children.add(check(child, rows, path + "." + branch.label(children.size()), learnt));
    }
    return branch.with(children);
  }

  private static boolean areValues(Node.Branch list) {
    return list.children().stream().noneMatch(item -> item instanceof Node.Branch || hasRows(item));
  }

  private static boolean hasRows(Node node) {
    return switch (node) {
      case Node.Value _ -> false;
      case Node.Tensor tensor -> !tensor.shape().isEmpty();
      case Node.Branch branch ->
          branch.perRow() || branch.children().stream().anyMatch(RowFinder::hasRows);
    };
  }
}
