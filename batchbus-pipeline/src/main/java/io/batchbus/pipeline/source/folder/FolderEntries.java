package io.batchbus.pipeline.source.folder;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.DirectoryIteratorException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.NotDirectoryException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * What one folder holds, without junk and without links that lead back up. Paths keep their bytes
 * and sort by them, which is Python's order for the same names, in any locale.
 *
 * @param unsupportedFiles files of the media type in a format that has no decoder
 * @param others any other files, if it is only for the names
 * @param above the real paths of this folder and of those that contain it or led to it
 */
record FolderEntries(
    Path folder,
    MediaType mediaType,
    List<Path> samples,
    List<Path> unsupportedFiles,
    List<Path> folders,
    List<Path> others,
    Set<Path> above,
    boolean isForNames) {

  /** Reads a folder only for its subfolders. */
  static FolderEntries of(Path folder) {
    return namesIn(folder, new MediaType("", "", List.of(), List.of(), List.of()));
  }

  static FolderEntries of(Path folder, MediaType mediaType) {
    return read(folder, mediaType, Set.of(), false);
  }

  /**
   * Is quicker, since it takes whatever has a sample's name for a file, and does not sort those.
   */
  static FolderEntries namesIn(Path folder, MediaType mediaType) {
    return read(folder, mediaType, Set.of(), true);
  }

  FolderEntries enter(Path subfolder) {
    return read(subfolder, mediaType, above, isForNames);
  }

  private static FolderEntries read(
      Path folder, MediaType mediaType, Set<Path> ancestors, boolean isForNames) {
    FolderEntries listing =
        new FolderEntries(
            folder,
            mediaType,
            new ArrayList<>(),
            new ArrayList<>(),
            new ArrayList<>(),
            new ArrayList<>(),
            new HashSet<>(ancestors),
            isForNames);
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder)) {
      for (Path real = folder.toRealPath(); real != null; real = real.getParent()) {
        listing.above.add(real);
      }
      for (Path entry : entries) {
        listing.add(entry);
      }
    } catch (NoSuchFileException e) {
      throw error(folder, "does not exist. Check the path", e);
    } catch (NotDirectoryException e) {
      throw error(folder, "is not a folder. Name the folder that holds the samples", e);
    } catch (AccessDeniedException e) {
      throw error(folder, "may not be read by this user. Check its permissions", e);
    } catch (IOException | DirectoryIteratorException e) {
      throw error(folder, "cannot be listed: " + Printable.of(e), e);
    }
    Collections.sort(isForNames ? listing.others : listing.samples);
    Collections.sort(listing.folders);
    return listing;
  }

  private static BatchbusException error(Path folder, String why, Exception cause) {
    return new BatchbusException(Printable.of(folder) + " " + why, cause);
  }

  private void add(Path entry) throws IOException {
    String name = entry.getFileName().toString();
    if (FileNames.isJunk(name)) {
      return;
    }
    if (isForNames && mediaType.isFile(name)) {
      samples.add(entry);
      return;
    }
    boolean isFile;
    try {
      BasicFileAttributes attributes = Files.readAttributes(entry, BasicFileAttributes.class);
      if (attributes.isDirectory() && !above.contains(entry.toRealPath())) {
        folders.add(entry);
      }
      isFile = attributes.isRegularFile(); // Opening a pipe would wait for ever.
    } catch (AccessDeniedException e) {
      throw e;
    } catch (IOException e) {
      isFile = true; // A broken link stays a sample, so that it is reported by name.
    }
    if (isFile && mediaType.isFile(name)) {
      samples.add(entry);
    } else if (isFile && mediaType.isUnsupportedFile(name)) {
      unsupportedFiles.add(entry);
    } else if (isFile && isForNames) {
      others.add(entry);
    }
  }

  /** Returns this and all listings below it, in the order of their paths. */
  List<FolderEntries> withDescendants() {
    List<FolderEntries> all = new ArrayList<>(List.of(this));
    for (int i = 0; i < all.size(); i++) {
      FolderEntries parent = all.get(i);
      parent.folders.forEach(subfolder -> all.add(parent.enter(subfolder)));
    }
    all.sort((a, b) -> a.folder.compareTo(b.folder));
    return all;
  }
}
