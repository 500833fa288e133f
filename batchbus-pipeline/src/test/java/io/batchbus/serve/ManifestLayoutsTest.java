package io.batchbus.serve;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.SharedTensor;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** In these tables, ¶ ends a line, → is a tab, and ~ parts the rows of a result. */
class ManifestLayoutsTest {
  @TempDir Path folder;

  @BeforeEach
  void drawImages() throws IOException {
    for (int number = 0; number < 6; number++) {
      draw(number + ".png", number);
    }
  }

  private void draw(String name, int red) throws IOException {

    Files.createDirectories(folder.resolve(name).getParent());
    Files.write(folder.resolve(name), SourceFiles.png(red));
  }

  private String write(String name, String text) throws IOException {
    return Files.writeString(folder.resolve(name), text.replace('¶', '\n').replace('→', '\t'))
        .toString();
  }

  /** Gives each of those values a row of its own, in JSON Lines if the name is in quotes. */
  private String column(String name, String values) throws IOException {
    StringBuilder text = new StringBuilder(name.startsWith("\"") ? "" : "path→" + name + "¶");
    String[] cells = values.split("~", -1);
    for (int row = 0; row < cells.length; row++) {
      text.append(
          name.startsWith("\"")
              ? "{\"path\": \"%d.png\", %s: %s}¶".formatted(row, name, cells[row])
              : "%d.png→%s¶".formatted(row, cells[row]));
    }
    return write("table", text.toString());
  }

  /** Returns the classes, if there are any, and then those fields of each row. */
  private static String read(
      String source, UnaryOperator<BatchServer.Builder> options, String... fields) {
    BatchServer.Builder builder = BatchServer.of(source, "layout").recipe("cifar-eval").size(1);
    try (BatchServer server = options.apply(builder.dtype(ElementType.UINT8).threads(1)).start();
        BatchReader reader = BatchReader.from("layout").fields(fields).open()) {
      List<String> rows = new ArrayList<>();
      for (SharedBatch batch : reader) {
        try (batch) {
          rows.add(
              Arrays.stream(fields)
                  .map(field -> show(batch, field))
                  .collect(Collectors.joining(" ")));
        }
      }
      return (server.classes().isEmpty() ? "" : server.classes() + " ") + String.join("~", rows);
    }
  }

  private static String read(String source, String... fields) {
    return read(source, builder -> builder, fields);
  }

  private static String show(SharedBatch batch, String field) {
    if (!(batch.get(field) instanceof SharedTensor tensor)) {
      return String.valueOf(((List<?>) batch.get(field)).getFirst())
          .replace('\n', '¶')
          .replace('\t', '→');
    }
    String values =
        tensor.type().name().startsWith("FLOAT")
            ? Arrays.toString(tensor.toFloatArray())
            : Arrays.toString(tensor.toLongArray());
    return field.equals("image") || tensor.shape().length == 1
        ? values.replaceAll("\\[|[,\\]].*", "")
        : values.replace(".0,", ",").replace(".0]", "]").replace(" ", "");
  }

  private static void assertRefused(String words, Runnable reading) {
    String message = assertThrows(BatchbusException.class, reading::run).getMessage();
    assertTrue(message.contains(words), message);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      quoteCharacter = '`',
      textBlock =
          """
          labels   @ 1,2~0,3~2                  @ [0, 1, 2, 3] [0,1,1,0]~[1,0,0,1]~[0,0,1,0]
          target   @ 2 0~1                      @ [0, 1, 2] [1,0,1]~[0,1,0]
          label    @ 0,1,2~1                    @ [0, 1, 2] [1,1,1]~[0,1,0]
          label    @ cat|dog~~No Finding        @ [No Finding, cat, dog] [0,1,1]~[0,0,0]~[1,0,0]
          labels   @ cat dog~cat~dog            @ [cat, dog] [1,1]~[1,0]~[0,1]
          labels   @ cat dog~dog ox~cat         @ [cat, dog, ox] [1,1,0]~[0,1,1]~[1,0,0]
          labels   @ cat,dog~ox                 @ [cat, dog, ox] [1,1,0]~[0,0,1]
          label    @ a;b~b;c~a;c~a~b~c          @ [a, b, c] [1,1,0]~[0,1,1]~[1,0,1]~[1,0,0]~[0,1,0]~[0,0,1]
          labels   @ ['sea lion', 'ox']~[]      @ [ox, sea lion] [1,1]~[0,0]
          label    @ [0 1 0]~[1 1 0]            @ [0, 1, 2] [0,1,0]~[1,1,0]
          label    @ 0 1 0~1 0 0                @ [0, 1, 2] [0,1,0]~[1,0,0]
          "labels" @ [1, 2]~[0, 3]~[2]          @ [0, 1, 2, 3] [0,1,1,0]~[1,0,0,1]~[0,0,1,0]
          "labels" @ [1, 2]~[0, 2]              @ [0, 1, 2] [0,1,1]~[1,0,1]
          "labels" @ [0, 1]~[1, 0]              @ [0, 1] [0,1]~[1,0]
          "labels" @ [0.0, 1.0]~[1.0, 1.0]      @ [0, 1] [0,1]~[1,1]
          "labels" @ [false, true]~[true, true] @ [0, 1] [0,1]~[1,1]
          "labels" @ ["b\\u00e9", "a"]~["a"]    @ [a, bé] [1,1]~[1,0]
          "labels" @ [0.25, 0.75]~[1, 0]        @ [0.25,0.75]~[1,0]
          "target" @ [7, 2]~[3, 5]              @ [7,2]~[3,5]
          "label"  @ [[1], [-2]]~[[3], [4]]     @ [1,-2]~[3,4]
          labels   @ golden retriever~black retriever~pug @ [black retriever, golden retriever, pug] 1~0~2
          label    @ hot dog~dog~cat            @ [cat, dog, hot dog] 2~1~0
          label    @ red cap~red bag~tan cap~tan bag @ [red bag, red cap, tan bag, tan cap] 1~0~3~2
          label    @ fig~fig red~fig tan~pear~pear red~pear tan @ [fig, fig red, fig tan, pear, pear red, pear tan] 0~1~2~3~4~5
          label    @ tench, Tinca tinca~ox      @ [ox, tench, Tinca tinca] 1~0
          label    @ [noise]~yes                @ [[noise], yes] 0~1
          target   @ 0,05~1,5                   @ 0.05~1.5
          target   @ 1,200.5~3                  @ 1200.5~3.0
          label    @ 2.00~10.00~7.00            @ 2~10~7
          label    @ 3.000e+00~1.000e+01        @ 3~10
          target   @ 3000000000~5~20000000000   @ 3000000000~5~20000000000
          labels   @ [ True False]~[False  True] @ [0, 1] [1,0]~[0,1]
          target   @ [0.5 nan]~[1.  2.5]        @ [0.5,NaN]~[1,2.5]
          """)
  void aColumnGivesTheLabelsThatItMeans(String name, String values, String rows)
      throws IOException {
    assertEquals(rows, read(column(name, values), "label"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      quoteCharacter = '`',
      textBlock =
          """
          label    @ 1,2~0,3~2       @ line 2, has "1,2" in the column "label", which may be one label or several
          label    @ cat dog~cat~dog @ List the classes with --classes
          label    @ cat,dog~ox      @ may be one label or several
          labels   @ cat dog~cat~ox  @ may be one label or several
          "labels" @ [1]~null        @ line 2, has no label
          labels   @ [0 1 ... 0]~[1 0 ... 0] @ as numpy prints a long array
          "labels" @ ["a"]~["A"]     @ Spell them alike
          "labels" @ [{"id": 1}]~[]  @ holds objects or uneven lists
          "label"  @ {"id": 1}~{"id": 2} @ holds objects or uneven lists
          size     @ 1 200~3         @ which may be one number or several
          size     @ 1.5~2,5         @ both decimal points and decimal commas
          """)
  void anUnclearColumnIsRefused(String name, String values, String words) throws IOException {
    String source = column(name, values);
    assertRefused(words, () -> read(source, "image"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      textBlock =
          """
          label    @ cat dog~cat    @ ox¶dog¶cat  @ [ox, dog, cat] [0,1,1]~[0,0,1]
          label    @ cat dog~cat    @ cat¶cat dog @ [cat, cat dog] 1~0
          label    @ 1,2~2          @ 0¶1¶2¶3     @ [0, 1, 2, 3] [0,1,1,0]~[0,0,1,0]
          "labels" @ [0]~[1, 0]     @ ox¶dog¶cat  @ [ox, dog, cat] [1,0,0]~[1,1,0]
          "labels" @ [0, 1]~[1, 1]  @ ox¶dog      @ [ox, dog] [0,1]~[1,1]
          """)
  void aClassListSettlesTheLabelsAndTheirWidth(
      String name, String values, String classes, String rows) throws IOException {
    Path list = Path.of(write("classes", classes));
    assertEquals(rows, read(column(name, values), builder -> builder.classes(list), "label"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      quoteCharacter = '`',
      textBlock =
          """
          "labels"  @ [5, 5, 2]~[7, -100, 1]         @ [5,5,2]~[7,-100,1]
          "labels"  @ [101, 2054, 102]~[101, 102]    @ [101,2054,102]~[101,102]
          "labels"  @ [1, 1, 3]~[2]                  @ [1,1,3]~[2]
          "box"     @ [[1, 2], [3, 4]]~[[5, 6], [7, 8]] @ [1,2,3,4]~[5,6,7,8]
          "scores"  @ [0.5, NaN]~[1, null]           @ [0.5,NaN]~[1,NaN]
          "words"   @ ["a", "b"]~["c", "d"]          @ ["a","b"]~["c","d"]
          caption   @ 1984~2.50~None                 @ 1984~2.50~None
          "text"    @ 7~8.10                         @ 7~8.10
          size      @ 1 200,5~3                      @ 1200.5~3.0
          sentence  @ "Yes" she said~"Never closed~say "hi @ "Yes" she said~"Never closed~say "hi
          sentence  @ "Open~plain~shut"              @ "Open~plain~shut"
          sentence  @ "Yes"~no                       @ "Yes"~no
          sentence  @ "say ""hi""\"~no               @ say "hi"~no
          sentence  @ "two¶lines"~"a→tab"            @ two¶lines~a→tab
          """)
  void anotherColumnIsAFieldOfItsOwn(String name, String values, String rows) throws IOException {
    assertEquals(rows, read(column(name, values), name.replace("\"", "")));
  }

  @Test
  void aListOfFixedLengthIsATensorOfItsShape() throws IOException {
    String source = column("\"box\"", "[[1, 2, 3], [4, 5, 6]]");
    try (BatchServer _ = BatchServer.of(source, "shape").recipe("cifar-eval").start();
        BatchReader reader = BatchReader.from("shape").open();
        SharedBatch batch = reader.iterator().next()) {
      assertEquals(ElementType.INT64, batch.tensor("box").type());
      assertEquals("[1, 2, 3]", Arrays.toString(batch.tensor("box").shape()));
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      quoteCharacter = '`',
      textBlock =
          """
          0.png 0¶1.png 1¶2.png  0¶                            @ image label @ 0 0~1 1~2 0
          `# a list¶1.png,dog¶2.png,cat`                       @ image label @ [cat, dog] 1 1~2 0
          2.png¶1.png                                          @ image       @ 2~1
          path label¶2.png 7¶1.png 8                           @ image label @ 2 7~1 8
          1|"Ten" 10|ten¶2|B.|b                                @ image text normalized_text @ 1 "Ten" 10 ten~2 B. b
          1.png|4|Hello¶2.png|5|Bye                            @ image speaker text @ 1 4 Hello~2 5 Bye
          id,label¶2,5¶1,6                                     @ image label @ 2 5~1 6
          path,caption¶0.png,"see¶https://example.com/a"¶1.png,b @ caption   @ see¶https://example.com/a~b
          path,caption,¶0.png,"see¶https://a.org/b, ok",¶1.png,b, @ caption @ see¶https://a.org/b, ok~b
          path,caption¶0.png,"Yes" she said¶1.png,"Never       @ caption     @ "Yes" she said~"Never
          "path"→"caption"¶"0.png"→"Yes"¶"1.png"→"No"          @ caption     @ Yes~No
          path,label¶,cat¶1.png,dog¶nan,ox                     @ image label @ [dog] 1 0
          `// Made by hand¶{"path": "1.png"}¶# Next¶{"path": "2.png"}` @ image @ 1~2
          mask,photo¶0.png,1.png                               @ image       @ 1
          image,label¶1.png,0.png                              @ image label_column @ 1 0.png
          image,label¶1.png,¶2.png,0.png                       @ label_column @ ~0.png
          path,class,target¶0.png,b,0¶1.png,a,1                @ label target @ [a, b] 1 0~0 1
          path;target¶0.png;0,5¶1.png;1,25                     @ label       @ 0.5~1.25
          path,label¶0.png,¶1.png,                             @ image       @ 0~1
          {"path": "0.png", "input_ids": [4, 5], "labels": [0, 1]} @ labels  @ [0,1]
          """)
  void aLayoutGivesWhatItsWriterMeans(String text, String fields, String rows) throws IOException {
    assertEquals(
        rows,
        read(write("table", text), builder -> builder.maskColumn("none"), fields.split(" ", -1)));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      quoteCharacter = '`',
      textBlock =
          """
          0.png 3.5¶1.png 2.25                        @ its second column does not look like labels
          0.png 1.png¶2.png 3.png                     @ its second column does not look like labels
          [["0.png", 1], ["1.png", 0]]                @ line 1, is not an object
          {"images": [{"file_name": "0.png"}]}        @ is one JSON object
          {"0.png": 1, "1.png": 0}                    @ is one JSON object
          {}                                          @ has no column that names image files
          Dear reader,¶this is prose                  @ has no header
          0.png 300 1¶1.png 250 0                     @ has no header
          1 a/0.png¶2 a/1.png                         @ has no header
          path,caption¶0.png,"Open¶1.png,shut"@ line 2, has a quote that is not closed before the next row
          path,category,target¶0.png,a,0¶1.png,a,1    @ "category" and "target" could each be the label
          left,right¶0.png,1.png                      @ Name the one to decode with --media-column
          id,label¶77,1                               @ has no column that names image files. It has: id, label
          path,label¶,1                               @ has no path in its column "path"
          """)
  void anUnclearLayoutIsRefused(String text, String words) throws IOException {
    String source = write("table", text);
    assertRefused(words, () -> read(source, "image"));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "path\n0.png\0#line 2, has a NUL",
        "\1\2\0\377#binary data",
        "p\0a\0t\0h\0#UTF-16"
      })
  void aFileThatIsNoTextIsCalledWhatItIs(String bytesAndWords) throws IOException {
    String[] parts = bytesAndWords.split("#", -1);
    Path file = Files.writeString(folder.resolve("data"), parts[0], StandardCharsets.ISO_8859_1);
    assertRefused(parts[1], () -> read(file.toString(), "image"));
  }

  @Test
  void idsAreLookedForOnlyInTheirOwnSplit() throws IOException {
    draw("train_images/a.png", 10);
    String test = write("test.csv", "image_id,label¶a,0");
    assertRefused("Give their folder with --base", () -> read(test, "image"));
    draw("test_images/a.png", 20);
    assertEquals("20", read(test, "image"));
    assertEquals("10", read(write("train.csv", "image_id,label¶a,0"), "image"));
    assertEquals("20", read(write("test.csv", "id_code¶a"), "image"));
    String both = write("all.csv", "path¶a.png");
    assertRefused("test_images/* and ", () -> read(both, "image"));
  }

  @Test
  void aFolderIsNotChosenIfAnotherHasSomeOfTheFiles() throws IOException {
    Path pets =
        SourceFiles.write(
            folder.resolve("pets"),
            SourceFiles.of(
                "cat/a.png cat/b.png cat/c.png dog/a.png all.csv=path\\na.png\\nb.png\\nc.png\\na.png"));
    assertRefused("cat/* and ", () -> read(pets + "/all.csv", "image"));
  }

  @Test
  void foldersUnderTheBaseThatHaveTheFilesAreNamed() throws IOException {
    draw("audio/fold1/a.png", 10);
    draw("audio/fold2/b.png", 20);
    String rows = write("rows.csv", "path¶a.png¶b.png");
    assertRefused(
        "fold1/* and ", () -> read(rows, builder -> builder.base(folder + "/audio"), "image"));
  }

  @Test
  void idsAreFoundInsideAZipArchive() throws IOException {
    Path zip =
        SourceFiles.write(
            folder.resolve("kaggle.zip"),
            SourceFiles.of(
                "test/a.png train/a.png train/b.png train.csv=id,label\\nb,7\\na,8 other.csv=path\\nc.png"));
    assertEquals("2 7~1 8", read(zip + "/train.csv", "image", "label"));
    assertRefused("does not exist, nor do the others", () -> read(zip + "/other.csv", "image"));
  }

  @Test
  void validationTakesTheClassesOfTrainingRowsWhoseFilesAreElsewhere() throws IOException {
    write("train.csv", "id,label¶x,ant¶y,bee¶z,cat");
    assertEquals("[ant, bee, cat] 2~0", read(write("val.csv", "id,label¶0,cat¶1,ant"), "label"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '@',
      textBlock =
          """
          ant|bee~cat     @ cat~ant         @ [ant, bee, cat] [0,0,1]~[1,0,0]
          ant|bee~cat     @ cat~bee~ant     @ [ant, bee, cat] [0,0,1]~[0,1,0]~[1,0,0]
          ant|bee~cat     @ bee cat~cat~ant @ [ant, bee, cat] [0,1,1]~[0,0,1]~[1,0,0]
          ant|bee~cat     @ bee cat~ant     @ [ant, bee, cat] [0,1,1]~[1,0,0]
          0 3~1           @ 0 1~1           @ [0, 1, 2, 3] [1,1,0,0]~[0,1,0,0]
          """)
  void validationLabelsHaveTheFormAndWidthOfTheTrainingLabels(
      String training, String validation, String rows) throws IOException {
    Files.move(Path.of(column("labels", training)), folder.resolve("train.tsv"));
    Path source = Files.move(Path.of(column("labels", validation)), folder.resolve("val.tsv"));
    assertEquals(rows, read(source.toString(), "label"));
  }

  @Test
  void eachOfSeveralManifestsHasItsOwnFolderAndAllShareTheClasses() throws IOException {
    draw("a/0.png", 10);
    draw("b/0.png", 20);
    write("a/rows.csv", "path,label¶0.png,dog");
    write("b/rows.csv", "label,path¶cat,0.png");
    String pattern = folder + "/*/rows.csv";
    assertEquals("[cat, dog] 10 1~20 0", read(pattern, "image", "label"));
    write("b/rows.csv", "path¶0.png");
    assertRefused("Give them the same", () -> read(pattern, "image"));
  }

  @Test
  void mixupBlendsMultiHotLabelsAsItBlendsTheImages() throws IOException {
    draw("1.png", 255);
    String source = column("labels", "a|b~b|c");
    try (BatchServer _ = BatchServer.of(source, "mix").recipe("cifar-eval").start();
        BatchReader plain = BatchReader.from("mix").batchSize(2).open();
        BatchReader mixing = BatchReader.from("mix").batchSize(2).mixup(5).open();
        SharedBatch before = plain.iterator().next();
        SharedBatch mixed = mixing.iterator().next()) {
      float[] pixels = before.tensor("image").toFloatArray();
      float[] labels = mixed.tensor("label").toFloatArray();
      assertTrue(labels[0] > 0 && labels[0] < 1);
      assertEquals(1, labels[1], 1e-6);
      assertEquals(1 - labels[0], labels[2], 1e-6);
      assertEquals(
          labels[0] * pixels[0] + labels[2] * pixels[pixels.length / 2],
          mixed.tensor("image").toFloatArray()[0],
          1e-5);
    }
  }
}
