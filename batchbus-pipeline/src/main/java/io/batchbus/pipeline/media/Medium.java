package io.batchbus.pipeline.media;

import io.batchbus.pipeline.storage.FileNames;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Stream;

/** What a source's samples are. A recipe reads one kind. */
public enum Medium {
  /** torchvision counts PPM and PGM, so they keep their numbers here, and are reported as bad. */
  IMAGE("image", "jpg jpeg png webp bmp gif tif tiff ppm pgm", "avif heic heif jfif jp2 jpe jxl"),
  AUDIO("recording", "wav flac mp3 ogg oga opus m4a aac aif aiff", "wma amr sph au caf wv ape"),
  VIDEO("video", "mp4 m4v mov mkv webm avi", "wmv flv mpg mpeg ts mts ogv");

  private final String noun;

  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  private final List<String> suffixes;

  @SuppressWarnings("ImmutableEnumChecker")
  private final List<String> foreignSuffixes;

  Medium(String noun, String suffixes, String foreignSuffixes) {
    this.noun = noun;
    this.suffixes = List.of(suffixes.split(" ", -1));
    this.foreignSuffixes = List.of(foreignSuffixes.split(" ", -1));
  }

  /** Returns the medium that a file's name stands for. */
  public static Optional<Medium> ofFile(String name) {
    return Stream.of(values()).filter(medium -> medium.isFile(name)).findFirst();
  }

  /** Returns what one sample is called. */
  public String noun() {
    return noun;
  }

  public List<String> suffixes() {
    return suffixes;
  }

  public boolean isFile(String name) {
    return suffixes.contains(FileNames.suffix(name));
  }

  /** Returns whether the name is that of a format of this medium that has no decoder. */
  public boolean isForeignFile(String name) {
    return foreignSuffixes.contains(FileNames.suffix(name));
  }

  /** Returns its name in recipes. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
