package io.batchbus.pipeline.source.joined;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.BoxClasses;
import io.batchbus.pipeline.source.layout.ClassNumbers;
import io.batchbus.text.Printable;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.IntUnaryOperator;
import java.util.stream.Stream;

/** Numbers the classes of several listings alike, by their names. */
public final class ClassUnion {
  private ClassUnion() {}

  /** Returns a list that has all the others, or else all their names in a folder's order. */
  static List<String> of(List<List<String>> lists) {
    Set<String> all = new HashSet<>();
    lists.forEach(all::addAll);
    all.remove(BoxClasses.GAP);
    return lists.stream()
        .filter(list -> new HashSet<>(list).containsAll(all))
        .findFirst()
        .orElseGet(() -> all.stream().sorted(ClassNumbers.ORDER).toList());
  }

  /** Returns the known names, and then the new ones. */
  public static List<String> extending(List<String> known, List<String> later) {
    Set<String> seen = new HashSet<>(known);
    return known.isEmpty()
        ? later
        : Stream.concat(known.stream(), later.stream().filter(seen::add)).toList();
  }

  /** Returns what becomes of each label of a member. A label without a name stays as it is. */
  static IntUnaryOperator renumbering(Member member, List<String> own, List<String> united) {
    if (own.size() <= united.size() && own.equals(united.subList(0, own.size()))) {
      return IntUnaryOperator.identity();
    }
    Map<String, Integer> numbers = new HashMap<>();
    for (int label = 0; label < united.size(); label++) {
      String name = united.get(label);
      if (numbers.put(name, label) != null && own.contains(name) && !name.equals(BoxClasses.GAP)) {
        throw repeated(member, name);
      }
    }
    Set<String> seen = new HashSet<>();
    own.stream()
        .filter(name -> !seen.add(name) && !name.equals(BoxClasses.GAP))
        .findFirst()
        .ifPresent(
            name -> {
              throw repeated(member, name);
            });
    int[] labels = own.stream().mapToInt(name -> numbers.getOrDefault(name, -1)).toArray();
    return label -> label < 0 ? label : labels[label];
  }

  private static BatchbusException repeated(Member member, String name) {
    return new BatchbusException(
        Printable.of(
            "the class \"%s\" of %s has a name that stands for two classes, so it cannot be united by name. Rename one"
                .formatted(name, member.name())));
  }
}
