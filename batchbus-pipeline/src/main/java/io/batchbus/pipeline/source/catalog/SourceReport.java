package io.batchbus.pipeline.source.catalog;

import io.batchbus.text.Printable;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/** How a source was understood. Its format fills this in, and {@code check} prints it. */
public final class SourceReport {
  private static final String LEFT_OUT = "left out ";

  private final Consumer<String> warn;
  private final Set<String> warnings = new HashSet<>();
  private final Set<String> leftOut = new LinkedHashSet<>();
  private final Set<String> damage = new HashSet<>();
  private String layout = "";
  private String media = "none";
  private String labels = "none";
  private Optional<String> labelsWarning = Optional.empty();

  public SourceReport(Consumer<String> warn) {
    this.warn = warn;
  }

  /** Makes this the report of a mixture of those. */
  public synchronized void join(List<SourceReport> sources) {
    layout =
        "a mixture of "
            + sources.stream().map(SourceReport::layout).collect(Collectors.joining("; "));
    media = sources.stream().map(SourceReport::media).collect(Collectors.joining("; "));
    labels = sources.stream().map(SourceReport::labels).collect(Collectors.joining("; "));
    for (SourceReport source : sources) {
      leftOut.addAll(source.leftOut);
      damage.addAll(source.damage);
    }
  }

  /** Says what the source is, as in "3 tar shards". */
  public void layout(String text) {
    layout = text;
  }

  public String layout() {
    return layout;
  }

  /** Says which files the recipe decodes, as in "the column image". */
  public void media(String text) {
    media = text;
  }

  public String media() {
    return media;
  }

  /** Says where the labels come from, as in "the .cls members". */
  public void labels(String text) {
    labels(text, Optional.empty());
  }

  /** The warning waits for {@link #warnOfLabels}, since the labels may yet be numbered anew. */
  public void labels(String text, Optional<String> warning) {
    labels = text;
    labelsWarning = warning;
  }

  public void warnOfLabels() {
    labelsWarning.ifPresent(this::warn);
  }

  public String labels() {
    return labels;
  }

  /** Notes something that is not served, and that the user would miss. It is also a warning. */
  public void leaveOut(String what, String remedy) {
    repeat(Printable.of(LEFT_OUT + what + (remedy.isEmpty() ? "" : ". " + remedy)));
  }

  /** Gives a warning again that a saved listing has kept. */
  public void repeat(String warning) {
    if (isOfLeftOut(warning)) {
      ignore(warning.substring(LEFT_OUT.length()));
    }
    warn(warning);
  }

  /** Returns whether a warning is also among {@link #leftOut}. */
  public boolean isOfLeftOut(String warning) {
    return warning.startsWith(LEFT_OUT);
  }

  /** Warns of a shard that has lost samples. */
  public synchronized void damage(String message) {
    damage.add(message);
    warn(message);
  }

  public synchronized int damagedShards() {
    return damage.size();
  }

  /** Notes something that is not served, and that no user would expect to be. */
  public synchronized void ignore(String what) {
    leftOut.add(what);
  }

  public synchronized List<String> leftOut() {
    return List.copyOf(leftOut);
  }

  /** Warns of something that is served, but perhaps not as the user means it, once. */
  public synchronized void warn(String message) {
    if (warnings.add(message)) {
      warn.accept(message);
    }
  }
}
