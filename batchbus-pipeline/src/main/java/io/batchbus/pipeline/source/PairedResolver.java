package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.folder.FileHead;
import io.batchbus.pipeline.source.folder.ListedFolder;
import io.batchbus.pipeline.source.folder.LocalTree;
import io.batchbus.pipeline.source.layout.ClassChecks;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.source.paired.PairFinder;
import io.batchbus.pipeline.source.paired.PairedFolder;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Storage;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** Lists images with their masks or YOLO labels, from the folder of both or that of the images. */
record PairedResolver(ListingContext context) {
  /** As in {@code images/train/berlin}. */
  private static final int LEVELS = 3;

  /** A bucket is listed further up only if it has one of these, since that may take minutes. */
  private static final List<String> USUAL_TARGETS =
      List.of("labels", "masks", "annotations", "SegmentationClass", "gtFine");

  /** A dataset, and the split of it that is meant. */
  record Found(PairedFolder folder, String split) {
    ListedSource list() {
      List<Blob> files = folder.files();
      SourceVersion version = SourceResolver.versionOf(files, folder::files);
      SourceVersion config = folder.versionOfConfig();
      return new ListedSource(folder.list(files, split), version).and(config);
    }
  }

  Optional<Found> in(FolderTree tree, String prefix, String split) {
    return new PairFinder(tree, prefix, context).find().map(folder -> new Found(folder, split));
  }

  /** Finds the dataset whose images are in that folder. The shown name stands for the prefix. */
  Optional<Found> around(String prefix, String shown) {
    String root = prefix;
    for (int level = 0;
        level < LEVELS && root.length() > 1 && PairFinder.isWanted(context);
        level++) {
      String below = prefix.substring(root.length());
      int start = root.lastIndexOf('/', root.length() - 2) + 1;
      String images = root.substring(start, root.length() - 1);
      root = root.substring(0, start);
      if (ClassChecks.namesInputs(images) && mayHaveTargets(root)) {
        String path = images + "/" + below;
        String split = below.isEmpty() ? "" : path.replaceFirst("/$", "");
        FolderTree tree = treeOf(root, shown.substring(0, shown.length() - path.length()));
        Optional<PairedFolder> found = new PairFinder(tree, root, context).findFor(images, below);
        if (found.isPresent()) {
          return Optional.of(new Found(found.get(), split));
        }
      }
    }
    return Optional.empty();
  }

  private boolean mayHaveTargets(String root) {
    if (!Storage.isRemote(root)) {
      return Files.isReadable(Path.of(root));
    }
    try {
      return FileHead.isInsideStore(root)
          && (Storage.isInArchive(root)
              || Stream.concat(context.annotations().chosenMasks().stream(), USUAL_TARGETS.stream())
                  .anyMatch(name -> context.storage().hasFolder(root + name)));
    } catch (BatchbusException e) {
      return false; // This user may read only the images.
    }
  }

  private FolderTree treeOf(String root, String shown) {
    return Storage.isRemote(root)
        ? new ListedFolder(root, shown, context.storage().list(root, Integer.MAX_VALUE), context)
            .tree()
        : new LocalTree(Path.of(root), context);
  }
}
