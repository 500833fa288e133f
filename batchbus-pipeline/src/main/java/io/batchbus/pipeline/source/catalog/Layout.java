package io.batchbus.pipeline.source.catalog;

/** How the files of a folder or an archive make samples and labels. */
public enum Layout {
  /** Each subfolder is a class. */
  CLASSES,
  /** Files with one name and different suffixes are a sample, as in WebDataset. */
  SIDECARS,
  /** Hugging Face's {@code metadata.csv} names the samples. */
  METADATA,
  /** The samples of {@link #CLASSES}, each with the label -1. */
  UNLABELLED
}
