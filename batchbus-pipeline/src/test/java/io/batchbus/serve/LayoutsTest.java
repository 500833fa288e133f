package io.batchbus.serve;

import static java.util.stream.Collectors.joining;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.apache.commons.compress.archivers.zip.UnixStat;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipArchiveOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Each case is the kinds of storage, the files, the part of them that is served, and what comes of
 * it: the rows, or words of the error after an exclamation mark.
 */
class LayoutsTest {
  @TempDir Path folder;

  private void check(
      String kinds,
      String files,
      String part,
      String expected,
      UnaryOperator<BatchServer.Builder> options)
      throws IOException {
    for (String kind : kinds.replace("all", "folder zip tar").split(" ", -1)) {
      Path set = SourceFiles.write(folder.resolve("set." + kind), SourceFiles.of(files));
      Path source = set.resolve(part).normalize();
      String wanted = expected.replace("SET", set.toString());
      if (expected.startsWith("!")) {
        String message =
            assertThrows(BatchbusException.class, () -> SourceFiles.read(source, options), kind)
                .getMessage();
        assertTrue(message.contains(wanted.substring(1)), message);
      } else {
        assertEquals(wanted, SourceFiles.read(source, options), kind);
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all tgz    | cat/a.png dog/b.png dog/c.png README.txt=hi | . | 0:0 1:1 2:1
          all        | x/train/cat/a.png x/train/dog/b.png x/meta/list.txt=a | . | 0:0 1:1
          all        | images/cat/a.png images/dog/b.png annotations/a.xml=x | . | 0:0 1:1
          all        | bullet_train/a.png test_tube/b.png train/c.png | . | 0:0 1:1 2:2
          all        | ski_mask/1.png video_game/1.png w0/1.png w1/1.png w2/1.png w3/1.png w4/1.png w5/1.png w6/1.png w7/1.png w8/1.png | . | 0:0 1:1 2:2 3:3 4:4 5:5 6:6 7:7 8:8 9:9 10:10
          all        | extra/a.png plain/b.png train/c.png | . | 0:0 1:1 2:2
          all        | a/1.png b/1_mask.png b/2_mask.png | . | 0:0 1:1 2:1
          folder zip | a/images/1.png a/labels/1.txt=0 b/images/1.png | . | 0:0 1:1
          all        | cats/big/1.png cats/cats/1.png cats/small/1.png | cats | 0:0 1:1 2:2
          all        | mask/a.png no_mask/a.png | . | 0:0 1:1
          all        | cat/cat.0.png cat/cat.1.png dog/dog.2.png dog/x_jpg.rf.ab1.png | . | 0:0 1:0 2:1 3:1
          folder zip | 00000/a.png 00001/b.png 00000/GT.csv=a.png | . | 0:0 1:1
          folder zip | cat/a.png cat/a.txt=one dog/b.png dog/b.txt=two | . | 0:0 1:1
          folder zip | cat/a.png dog/b.png metadata.csv=id,place\\n1,x | . | 0:0 1:1
          folder zip | jpg/a.png labels.csv=path,label\\nb.png,1 | jpg | 0:0
          folder zip | test/0a1b2c3d.png test.csv=id\\n0a1b2c3d | test | 0:0
          folder zip | a.png b.png metrics.csv=epoch,loss | . | 0:0 1:0
          all        | 00000/a.png 00000/a.txt=one 00001/b.png 00001/b.txt=two 00001/c.txt=x | . | 0/one 1/two
          all        | a.png a.txt=one b.png b.txt=two c.png | . | 0/one 1/two 2/null
          all        | part-0/a.png part-0/a.cls=dog part-1/b.png part-1/b.cls=cat | . | 0:1 1:0
          folder     | 00000/a.png 00000/a.txt=one 00000.parquet=log 00000_stats.json={} | . | 0/one
          folder zip | a.png b.png metadata.csv=file_name,label,text\\nb.png,dog,x\\na.png,cat,y | . | 1:1/x 0:0/y
          folder zip | d/p/a.png d/q/b.png d/metadata.csv=file_name,text\\np/a.png,x\\nq/b.png,y | . | 0/x 1/y
          folder zip | p/a.png q/a.png p/metadata.jsonl={"file_name":"a.png","text":"x"} q/metadata.jsonl={"file_name":"a.png","text":"y"} | . | 0/x 1/y
          folder zip | i/a.png i/b.png all.csv=path,label\\ni/b.png,4\\ni/a.png,7 | all.csv | 1:4 0:7
          tar        | a.png a.cls=0 take~2.0.png take~2.0.cls=1 | . | 0:0 1:1
          tar        | a.png a.cls=0 a.1.png a.1.cls=1 b.png b.cls=2 | . | 0:0 1:1 2:2
          tar        | t~1.0.png t~1.0.cls=4 t~2.0.png t~2.0.cls=5 | . | 0:4 1:5
          tar        | a.png a.seg.png b.png c.png d.png e.seg.png | . | 0 2 3 4
          """)
  void aLayoutGivesWhatItsWriterMeant(String kinds, String files, String part, String expected)
      throws IOException {
    check(kinds, files, part, expected, UnaryOperator.identity());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all        | train/a/1.png val/a/1.png | . | !the splits train and val. Name one, as in SET/train.
          all        | x/seg_test/a/1.png x/seg_train/a/1.png | . | !as in SET/x/seg_train.
          all        | train/cat.0.png test1/1.png | . | !the splits test1 and train. Name one, as in SET/train.
          all        | x/dev-clean/1/1.png x/train-clean-100/2/1.png | . | !as in SET/x/train-clean-100.
          all        | train/a/1.png train/b/1.png unlabeled/1.png | . | !the splits train and unlabeled
          all        | a/images/1.png a/masks/1.png b/images/1.png | . | !SET/a/masks looks like a model's target
          all        | a/1.png a/1_mask.png b/1.png b/1_mask.png | . | !SET/a/1_mask looks like a model's target
          all        | x/a/1.png x/b/1.png x/x/a/1.png x/x/b/1.png | x | !a copy of its classes inside it. Name that, as in SET/x/x.
          folder zip | audio/1.png meta/esc50.csv=filename,target\\n1.png,4 | . | !SET/meta/esc50.csv names its images
          folder zip | train/0a1b2c3d.png test/1.png train.csv=id,label\\n0a1b2c3d,1 | . | !SET/train.csv names its images
          all        | train/good/1.png test/broken/1.png test/good/1.png | test | !1 class (broken) that SET/train lacks
          all        | testA/1.png trainA/1.png | . | !the splits testA and trainA
          all        | cat/Train/1.png cat/Test/1.png dog/Train/1.png | . | !SET/cat holds the splits
          all        | train/1.png train/1.cls=0 test/1.png test/1.cls=1 | . | !the splits test and train
          tar        | images/1.png masks/1.png | . | !To serve the inputs alone, name SET/images.
          all        | images/1.png depth/1.png | . | !To serve the inputs alone, name SET/images.
          folder zip | images/1.png labels/1.txt=0 | . | !has images beside labels
          all        | VOC/JPEGImages/1.png VOC/SegmentationClass/1.png | . | !inputs and targets
          all        | fold1/1.png fold2/2.png | . | !2 folders (fold1, fold2), which are no classes
          folder zip | 0/a.png 0/a.txt=x 1/b.png 1/b.txt=y | . | !pass --layout sidecars
          folder zip | a.png b.png _classes.csv=filename,cat\\na.png,1 | . | !SET/_classes.csv names its images
          folder zip | images/0a1b2c3d.png train.csv=id,label\\n0a1b2c3d,1 | . | !SET/train.csv names its images
          folder zip | train_images/0a1b2c3d.png train.csv=id,label\\n0a1b2c3d,1 | train_images | !SET/train.csv names its images. Serve that table with --base SET/train_images,
          folder zip | jpg/image_1.png imagelabels.mat=MATLAB | jpg | !SET/imagelabels.mat holds its labels
          all        | pets/cover.png pets/cat/1.png pets/dog/1.png | . | !has both images and subfolders
          all        | cat/1.png | dog | !SET/dog
          folder zip | a.heic | . | !with an unsupported suffix
          zip        | 0.tar=x | . | !cannot be read inside a zip archive
          folder     | a.npy=x | a.npy | !is a NumPy array
          folder     | a.xlsx=x | a.xlsx | !Save it as CSV UTF-8
          folder     | a.tar.zst=x | a.tar.zst | !Unpack it
          folder     | a.zip=x | a.zip | !is damaged, cut off
          folder     | a.png | a.png | !is one image, and no dataset
          folder     | 0.parquet=x _delta_log/0.json=x | . | !is a Delta Lake or Iceberg table
          folder     | 0.tar=x 1.parquet=x | . | !files of different kinds
          """)
  void whatWouldGiveWrongLabelsIsRefusedByItsCause(
      String kinds, String files, String part, String expected) throws IOException {
    check(kinds, files, part, expected, UnaryOperator.identity());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          all        | val/cat/1.png val/ant/1.png | val | 1:0 0:2 | 0:2 1:0
          all        | Test/cat/x/1.png Test/cat/y/1.png | Test | 0:2 1:2 |
          all        | val/emu/1.png val/fox/1.png | val | 0:0 1:1 |
          all        | val/cat/1.png val/emu/1.png | val | !1 class (emu) that SET/train lacks |
          all        | val/cat/1.png | val | 0:2 |
          all        | val/images/1.png | val | !has none of the 3 classes (ant, bee, cat) |
          folder zip | test/1.png | test | 0:-1 |
          all        | test_images/cat/1.png test_images/ant/1.png | test_images | 1:0 0:2 | 0:2 1:0
          folder     | x/val/bee/1.png x/val/cat/1.png x/train_images/ant/1.png x/train_images/bee/1.png x/train_images/cat/1.png | x/val | !pass --classes SET/x/train_images. |
          folder     | val/1.png val/rows.csv=path,label\\n1.png,cat | val/rows.csv | !pass --classes SET/train. |
          folder     | night/cat/1.png night/ant/1.png | night | !pass --classes SET/train. For its own |
          folder     | train_small/bee/1.png train_small/cat/1.png | train_small | 0:0 1:1 |
          folder zip | val.csv=path,label\\ntrain/cat/1.png,cat train.csv=path,label\\ntrain/cat/1.png,cat\\ntrain/ant/1.png,ant | val.csv | 2:1 |
          """)
  void validationDataHasTheLabelsOfTheTrainingData(
      String kinds, String files, String part, String expected, String inTar) throws IOException {
    String all = files + " train/ant/1.png train/bee/1.png train/cat/1.png";
    for (String kind : kinds.replace("all", "folder zip tar").split(" ", -1)) {
      String wanted = kind.equals("tar") && inTar != null ? inTar : expected;
      check(kind, all, part, wanted, UnaryOperator.identity());
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          folder zip | cat.#.png dog.#.png | !have 2 classes (cat, dog). Sort them into folders
          folder zip | x/Bengal_#.png x/great_pyrenees_#.png | !(bengal, great_pyrenees)
          folder     | n01440764_#.png n01443537_#.png | !(n01440764, n01443537)
          folder zip | IMG_#.png DSC_#.png | :0
          folder     | cat_#.png #.png | :0
          """)
  void classesInTheNamesOfFilesAreNotTakenForOneClass(String kinds, String names, String expected)
      throws IOException {
    String files =
        IntStream.range(10, 20).mapToObj(n -> names.replace("#", "" + n)).collect(joining(" "));
    for (String kind : kinds.split(" ", -1)) {
      if (expected.startsWith("!")) {
        check(kind, files, ".", expected, UnaryOperator.identity());
      } else {
        Path set = SourceFiles.write(folder.resolve("set." + kind), SourceFiles.of(files));
        assertTrue(SourceFiles.read(set, UnaryOperator.identity()).matches("(\\d+:0 ?){20}"));
      }
    }
  }

  @Test
  void validationDataIsCheckedAgainstTrainingDataThatWasServedFromElsewhere() throws IOException {
    UnaryOperator<BatchServer.Builder> plain = UnaryOperator.identity();
    Path pets =
        SourceFiles.write(
            folder.resolve("dev/shm/pets"), SourceFiles.of("ant/1.png bee/1.png cat/1.png"));
    Path val = SourceFiles.write(folder.resolve("b/val"), SourceFiles.of("ant/1.png cat/1.png"));
    assertEquals("0:0 1:1", SourceFiles.read(val, plain));
    SourceFiles.read(pets, plain);
    String message =
        assertThrows(BatchbusException.class, () -> SourceFiles.read(val, plain)).getMessage();
    assertTrue(message.contains("For the same labels, pass --classes " + pets + "."), message);
    assertEquals("0:0 1:2", SourceFiles.read(val, builder -> builder.classes(pets)));
    assertEquals("0:0 1:1", SourceFiles.read(val, builder -> builder.layout("classes")));
    SourceFiles.read(
        SourceFiles.write(folder.resolve("dev/shm/few"), SourceFiles.of("ant/1.png cat/1.png")),
        plain);
    assertEquals("0:0 1:1", SourceFiles.read(val, plain));
  }

  @Test
  void anArchiveForEachClassIsNotOneClass() throws IOException {
    SourceFiles.write(folder.resolve("cat.zip"), SourceFiles.of("1.png"));
    SourceFiles.write(folder.resolve("dog.zip"), SourceFiles.of("2.png"));
    String message =
        assertThrows(
                BatchbusException.class, () -> SourceFiles.read(folder, UnaryOperator.identity()))
            .getMessage();
    assertTrue(message.contains("pass --layout unlabelled"), message);
    assertEquals("0:-1 0:-1", SourceFiles.read(folder, builder -> builder.layout("unlabelled")));
  }

  @Test
  void aLinkedFolderInAZipArchiveIsNotLost() throws IOException {
    try (ZipArchiveOutputStream zip = new ZipArchiveOutputStream(folder.resolve("set.zip"))) {
      ZipArchiveEntry link = new ZipArchiveEntry("dog");
      link.setUnixMode(UnixStat.LINK_FLAG | UnixStat.DEFAULT_LINK_PERM);
      zip.putArchiveEntry(link);
      zip.closeArchiveEntry();
    }
    String message =
        assertThrows(
                BatchbusException.class, () -> SourceFiles.read(folder, UnaryOperator.identity()))
            .getMessage();
    assertTrue(message.contains("holds the symbolic link dog"), message);
  }

  @Test
  void validationShardsHaveTheLabelsOfAllTrainingShards() throws IOException {
    SourceFiles.write(folder.resolve("x-train-00.tar"), SourceFiles.of("1.png 1.cls=cat"));
    SourceFiles.write(folder.resolve("x-train-01.tar"), SourceFiles.of("2.png 2.cls=ant"));
    SourceFiles.write(folder.resolve("x-val-00.tar"), SourceFiles.of("3.png 3.cls=cat"));
    assertEquals("0:1", SourceFiles.read(folder + "/x-val-{00..00}.tar", UnaryOperator.identity()));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          classes    | all        | test/1.png train/1.png | 0:0 1:1
          classes    | folder zip | a.png a.txt=x metadata.csv=file_name\\na.png | 0:0
          sidecars   | all        | cat/a.png cat/a.txt=x dog/b.png dog/b.txt=y | 0/x 1/y
          unlabelled | folder zip | fold1/1.png fold2/1.png | 0:-1 1:-1
          """)
  void theOptionSettlesIt(String layout, String kinds, String files, String expected)
      throws IOException {
    check(kinds, files, ".", expected, builder -> builder.layout(layout));
  }
}
