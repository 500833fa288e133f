package io.batchbus.pipeline.source.catalog;

import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * The classes of a source's boxes.
 *
 * @param names from the label 1 on, with {@link #GAP} for a label that no class has
 */
public record BoxClasses(List<String> names) {
  /** As torchvision calls it. */
  public static final String GAP = "N/A";

  public BoxClasses {
    names = names.stream().map(Labels::normalize).toList();
  }

  /** Returns the names without the gaps. */
  public List<String> named() {
    return names.stream().filter(name -> !name.equals(GAP)).toList();
  }

  public List<String> missingFrom(BoxClasses other) {
    Set<String> known = new HashSet<>(other.names);
    return named().stream().filter(name -> !known.contains(name)).toList();
  }

  /** Returns those of its names that stand for several classes of the other. */
  public List<String> repeatedIn(BoxClasses other) {
    Set<String> seen = new HashSet<>();
    List<String> repeated = other.named().stream().filter(name -> !seen.add(name)).toList();
    return named().stream().filter(repeated::contains).distinct().toList();
  }

  /** Returns whether each class has its label in the other too, or else is new and takes none. */
  public boolean agreesWith(BoxClasses other) {
    Set<String> known = new HashSet<>(other.names);
    return IntStream.range(0, names.size())
        .allMatch(
            place -> {
              String own = names.get(place);
              String theirs = place < other.names.size() ? other.names.get(place) : GAP;
              return own.equals(GAP)
                  || own.equals(theirs)
                  || (theirs.equals(GAP) && !known.contains(own));
            });
  }

  /** Returns the label that each class has in the other, or 0 for a gap or a missing class. */
  public List<Integer> labelsIn(BoxClasses other) {
    boolean isSame = equals(other);
    return IntStream.range(0, names.size())
        .mapToObj(
            place ->
                isSame
                    ? place + 1
                    : names.get(place).equals(GAP) ? 0 : other.names.indexOf(names.get(place)) + 1)
        .toList();
  }
}
