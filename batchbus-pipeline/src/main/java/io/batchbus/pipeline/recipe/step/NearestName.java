package io.batchbus.pipeline.recipe.step;

import java.util.Collection;
import java.util.Comparator;
import java.util.Locale;
import org.apache.commons.text.similarity.LevenshteinDistance;

/** Finds the name that was probably meant. */
public final class NearestName {
  private static final int MAX_COMPARED = 100;
  private static final int MAX_LISTED = 8;

  private NearestName() {}

  /** Returns a sentence that suggests one of the names, and lists them if they are few. */
  public static String hint(String typed, Collection<String> names) {
    String nearest =
        names.stream().min(Comparator.comparingInt(name -> distance(typed, name))).orElse("");
    String all = String.join(", ", names);
    if (nearest.isEmpty()) {
      return "It has none";
    }
    if (distance(typed, nearest) <= Math.max(2, nearest.length() / 3)) {
      return "Did you mean \"%s\"?".formatted(nearest);
    }
    return names.size() <= MAX_LISTED
        ? "Choose from: " + all
        : "The nearest is \"%s\". Choose from: %s".formatted(nearest, all);
  }

  private static int distance(String typed, String name) {
    String a = plain(typed.substring(0, Math.min(typed.length(), MAX_COMPARED)));
    String b = plain(name);
    int edits = LevenshteinDistance.getDefaultInstance().apply(a, b);
    return a.length() > 3 && b.contains(a) ? Math.min(edits, 2) : edits;
  }

  private static String plain(String name) {
    return name.toLowerCase(Locale.ROOT).replaceAll("[-_ ]", "");
  }
}
