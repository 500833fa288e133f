package io.batchbus.pipeline.source.keyed;

import io.batchbus.pipeline.storage.FileNames;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Divides files' names into keys and fields. As in the {@code webdataset} package, the key ends at
 * the name's first dot, unless what follows shows that the dot is part of the sample's name.
 */
public final class KeyGrouping {
  private static final Pattern NAME = Pattern.compile("((?:.*/|)[^.]+)[.]([^/]*)");
  private static final Pattern METADATA = Pattern.compile("__[^/]*__($|/)");

  /** In {@code a.seg.png}, the infix is {@code seg} and the suffix is {@code png}. */
  public record Name(String key, String infix, String suffix) {
    public String field() {
      return (infix.isEmpty() ? suffix : infix + "." + suffix).toLowerCase(Locale.ROOT);
    }

    /** Returns whether its infix is likely to name a sample, as in {@code cat.12.jpg}. */
    public boolean mayBeRegrouped() {
      return infix.chars().anyMatch(Character::isDigit);
    }

    private boolean isPlain() {
      return infix.isEmpty();
    }

    private Name withInfixInKey() {
      return new Name(key + "." + infix, "", suffix);
    }
  }

  private KeyGrouping() {}

  /** Returns the parts of a path, if it can belong to a sample. */
  public static Optional<Name> parse(String path) {
    Matcher parts = NAME.matcher(path);
    if (FileNames.isJunk(path) || METADATA.matcher(path).lookingAt() || !parts.matches()) {
      return Optional.empty();
    }
    String field = parts.group(2);
    int dot = field.lastIndexOf('.');
    return Optional.of(
        new Name(parts.group(1), field.substring(0, Math.max(0, dot)), field.substring(dot + 1)));
  }

  /** Returns the same names, with a longer key where an infix names a sample and not a field. */
  static List<Name> regroup(List<Name> names) {
    if (names.stream().allMatch(Name::isPlain)) {
      return names;
    }
    Map<String, Map<String, Set<String>>> suffixes = new HashMap<>();
    for (Name name : names) {
      suffixes
          .computeIfAbsent(name.key(), _ -> new HashMap<>(2))
          .computeIfAbsent(name.infix(), _ -> new HashSet<>(2))
          .add(name.suffix().toLowerCase(Locale.ROOT));
    }
    Map<String, Integer> keysWith = new HashMap<>();
    suffixes
        .values()
        .forEach(
            infixes -> infixes.keySet().forEach(infix -> keysWith.merge(infix, 1, Integer::sum)));
    Set<String> besidePlain = new HashSet<>();
    suffixes.values().stream()
        .filter(infixes -> infixes.containsKey(""))
        .forEach(infixes -> besidePlain.addAll(infixes.keySet()));
    Predicate<Name> namesSample =
        name -> {
          Map<String, Set<String>> infixes = Objects.requireNonNull(suffixes.get(name.key()));
          boolean isNumbered = Character.isDigit(name.infix().charAt(0));
          boolean isRare =
              2 * keysWith.getOrDefault(name.infix(), 0) <= suffixes.size()
                  || keysWith.size() > KeyedFiles.MAX_FIELDS;
          // Beside a.jpg and a.cls, a.1.jpg and a.1.cls are another sample, but a.seg.png is not.
          return infixes.containsKey("")
              ? isRare && isNumbered && infixes.get("").equals(infixes.get(name.infix()))
              : isNumbered
                  ? isRare || infixes.size() == 1
                  : isRare && !besidePlain.contains(name.infix());
        };
    return names.stream()
        .map(name -> !name.isPlain() && namesSample.test(name) ? name.withInfixInKey() : name)
        .toList();
  }
}
