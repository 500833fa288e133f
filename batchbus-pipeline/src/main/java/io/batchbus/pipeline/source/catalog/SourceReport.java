package io.batchbus.pipeline.source.catalog;

import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** How a source was understood. Its format fills this in, and {@code check} prints it. */
public final class SourceReport {
  private final Consumer<String> warn;
  private final List<String> leftOut = new ArrayList<>();
  private String layout = "";
  private String media = "none";
  private String labels = "none";

  public SourceReport(Consumer<String> warn) {
    this.warn = warn;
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
    labels = text;
  }

  public String labels() {
    return labels;
  }

  /** Notes something that is not served, and that the user would miss. It is also a warning. */
  public void leaveOut(String what, String remedy) {
    ignore(what);
    warn.accept(Printable.of("left out " + what + (remedy.isEmpty() ? "" : ". " + remedy)));
  }

  /** Notes something that is not served, and that no user would expect to be. */
  public synchronized void ignore(String what) {
    leftOut.add(what);
  }

  public synchronized List<String> leftOut() {
    return List.copyOf(leftOut);
  }

  /** Warns of something that is served, but perhaps not as the user means it. */
  public void warn(String message) {
    warn.accept(message);
  }
}
