package io.batchbus.pipeline.source.catalog;

import io.batchbus.pipeline.storage.FileNames;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Stream;

/** What a source's samples are. A recipe reads one kind. */
public enum MediaType {
  /** torchvision counts PPM and PGM, so they keep their numbers here, and are reported as bad. */
  IMAGE("image", "jpg jpeg png webp bmp gif tif tiff ppm pgm", "avif heic heif jfif jp2 jpe jxl"),
  AUDIO("recording", "wav flac mp3 ogg oga opus m4a aac aif aiff", "wma amr sph au caf wv ape"),
  VIDEO("video", "mp4 m4v mov mkv webm avi", "wmv flv mpg mpeg ts mts ogv");

  private final String noun;

  @SuppressWarnings("ImmutableEnumChecker") // List.of is immutable.
  private final List<String> suffixes;

  @SuppressWarnings("ImmutableEnumChecker")
  private final List<String> unsupportedSuffixes;

  MediaType(String noun, String suffixes, String unsupportedSuffixes) {
    this.noun = noun;
    this.suffixes = List.of(suffixes.split(" ", -1));
    this.unsupportedSuffixes = List.of(unsupportedSuffixes.split(" ", -1));
  }

  /** Returns the medium that a file's name stands for. */
  public static Optional<MediaType> ofFile(String name) {
    return Stream.of(values()).filter(mediaType -> mediaType.isFile(name)).findFirst();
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
  public boolean isUnsupportedFile(String name) {
    return unsupportedSuffixes.contains(FileNames.suffix(name));
  }

  /** Returns its name in recipes. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
