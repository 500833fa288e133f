package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.math.BigInteger;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Stream;

/** Expands a pattern of files, such as {@code a{00..09}.tar::b-{x,y}.tar::train-*.tar}. */
public final class Patterns {
  private static final int MAX_NAMES = 1_000_000;
  private static final int MAX_LENGTH = 100_000;
  private static final int MAX_BRACES = 100;
  private static final long MAX_CHARACTERS = 200_000_000;
  private static final Pattern RANGE = Pattern.compile("(\\d+)\\.\\.(\\d+)");
  private static final Pattern STAR = Pattern.compile("\\*");
  private static final Pattern WILD = Pattern.compile("[*?\\[]");
  private static final Pattern SPECIAL = Pattern.compile("[*?\\[{]");

  private Patterns() {}

  /** The brackets of an IPv6 address may hold the separator. */
  public static List<String> parts(String pattern) {
    return List.of(pattern.split("::(?![0-9a-fA-F:]*\\])", -1));
  }

  /** Returns the names in the pattern's order, with the matches of each glob sorted. */
  public static List<String> expand(String pattern, Storage storage) {
    List<String> names = new ArrayList<>();
    Map<String, Boolean> folders = new HashMap<>();
    Predicate<String> isFolder = name -> folders.computeIfAbsent(name, storage::hasFolder);
    for (String part : parts(pattern)) {
      if (part.isBlank()
          || part.length() > MAX_LENGTH
          || part.chars().filter(c -> c == '{').count() > MAX_BRACES) {
        throw new BatchbusException(
            "a part of the source is empty, or has over %s characters or %d braces"
                .formatted(Units.count(MAX_LENGTH), MAX_BRACES));
      }
      int start = Storage.isRemote(part) ? 0 : literalLength(part, SPECIAL, isFolder);
      String folder = part.substring(0, start);
      long limit = Math.min(MAX_NAMES, MAX_CHARACTERS / part.length()) - names.size();
      if (count(part.substring(start)).compareTo(BigInteger.valueOf(limit)) > 0) {
        throw tooMany(part);
      }
      for (String rest : braces(part.substring(start))) {
        String name = folder + rest;
        String absolute =
            Storage.isRemote(name) ? name : Path.of(name).toAbsolutePath().normalize().toString();
        names.addAll(glob(absolute, storage, isFolder));
      }
    }
    if (names.size() > MAX_NAMES) {
      throw tooMany(pattern);
    }
    return names;
  }

  /** Returns where the pattern starts. A folder that exists, such as "set [1]", is no pattern. */
  private static int literalLength(String name, Pattern special, Predicate<String> isFolder) {
    int length = 0;
    for (Matcher found = special.matcher(name); found.find(length); ) {
      int end = name.indexOf('/', found.start()) + 1;
      if (end == 0
          || !mayBeLiteral(name.substring(0, end))
          || !isFolder.test(name.substring(0, end))) {
        break;
      }
      length = end;
    }
    return length;
  }

  /** Asking a store costs a request, and names with a star are rare there. */
  private static boolean mayBeLiteral(String name) {
    return !Storage.isRemote(name) || (Storage.canList(name) && !name.contains("*"));
  }

  private static boolean exists(String name, Storage storage) {
    if (!Storage.isRemote(name)) {
      return Files.exists(Path.of(name));
    }
    try {
      return mayBeLiteral(name) && (storage.hasFolder(name) || storage.stat(name).size() >= 0);
    } catch (NoSuchFileException e) {
      return false;
    }
  }

  private static BatchbusException tooMany(String pattern) {
    return new BatchbusException(
        "%s names too many files: the limit is %s. Check its ranges"
            .formatted(Printable.of(Blob.shown(pattern)), Units.count(MAX_NAMES)));
  }

  /** The first pair of braces, with what stands between its commas. */
  private record Braces(String before, List<String> choices, String after) {
    static Optional<Braces> first(String text) {
      int open = text.indexOf('{');
      List<String> choices = new ArrayList<>();
      for (int at = open + 1, from = at, depth = 1; open >= 0 && at < text.length(); at++) {
        char c = text.charAt(at);
        depth += c == '{' ? 1 : c == '}' ? -1 : 0;
        if (depth == 0 || (depth == 1 && c == ',')) {
          choices.add(text.substring(from, at));
          from = at + 1;
        }
        if (depth == 0) {
          return Optional.of(new Braces(text.substring(0, open), choices, text.substring(from)));
        }
      }
      return Optional.empty();
    }

    Optional<Matcher> range() {
      return Optional.of(RANGE.matcher(choices.getFirst()))
          .filter(range -> choices.size() == 1 && range.matches());
    }
  }

  private static BigInteger count(String text) {
    Braces group = Braces.first(text).orElse(null);
    if (group == null) {
      return BigInteger.ONE;
    }
    Matcher range = group.range().orElse(null);
    if (range != null) {
      BigInteger span = new BigInteger(range.group(2)).subtract(new BigInteger(range.group(1)));
      return span.abs().add(BigInteger.ONE).multiply(count(group.after()));
    }
    BigInteger own =
        group.choices.stream().map(Patterns::count).reduce(BigInteger.ZERO, BigInteger::add);
    return own.multiply(count(group.after()));
  }

  private static List<String> braces(String text) {
    Braces group = Braces.first(text).orElse(null);
    if (group == null) {
      return List.of(text);
    }
    List<String> ends = braces(group.after());
    Matcher range = group.range().orElse(null);
    Stream<String> middles =
        range != null
            ? numbers(range.group(1), range.group(2))
            : group.choices().stream()
                .flatMap(choice -> braces(choice).stream())
                .map(choice -> group.choices().size() == 1 ? "{" + choice + "}" : choice);
    return middles
        .flatMap(middle -> ends.stream().map(end -> group.before() + middle + end))
        .toList();
  }

  private static Stream<String> numbers(String first, String last) {
    boolean isPadded =
        Stream.of(first, last).anyMatch(end -> end.length() > 1 && end.startsWith("0"));
    String format = "%0" + (isPadded ? Math.max(first.length(), last.length()) : 1) + "d";
    BigInteger from = new BigInteger(first);
    BigInteger span = new BigInteger(last).subtract(from);
    return Stream.iterate(from, number -> number.add(BigInteger.valueOf(span.signum())))
        .limit(span.abs().longValue() + 1)
        .map(number -> String.format(Locale.ROOT, format, number));
  }

  private static List<String> glob(String name, Storage storage, Predicate<String> isFolder) {
    Matcher wild = (Storage.canList(name) ? WILD : STAR).matcher(Blob.shown(name));
    if (!wild.find(literalLength(name, WILD, isFolder)) || exists(name, storage)) {
      return List.of(name);
    }
    String prefix = name.substring(0, wild.start());
    int root = prefix.lastIndexOf('/') + 1;
    String rest = name.substring(root);
    int depth = rest.contains("**") ? Integer.MAX_VALUE : rest.split("/", -1).length;
    List<String> found;
    try {
      PathMatcher matcher =
          FileSystems.getDefault().getPathMatcher("glob:" + rest.replace("**/", "{**/,}"));
      found =
          storage.list(prefix, depth).stream()
              .map(Blob::name)
              .filter(each -> !FileNames.isJunk(each.substring(root)))
              .filter(each -> matcher.matches(Path.of(each.substring(root))))
              .toList();
    } catch (PatternSyntaxException e) {
      throw new BatchbusException(
          "%s is not a pattern: %s".formatted(Printable.of(name), e.getDescription()), e);
    }
    if (found.isEmpty()) {
      throw new BatchbusException(
          "no file matches %s. Check the pattern".formatted(Printable.of(name)));
    }
    return found;
  }
}
