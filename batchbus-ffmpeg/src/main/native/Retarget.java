import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * Makes a library that was linked on a recent Linux load with glibc 2.28 and GCC 8's C++ library.
 *
 * <p>FFmpeg's build uses next to nothing that those lack. It asks for later versions of old
 * functions, which glibc moved from one library to another, or gave another way to report errors of
 * arithmetic. This program takes those versions off the symbols, and has the library need {@code
 * shim.c}, which defines the few others. It also drops the libraries for graphics cards, which the
 * machine may lack. It changes only the loader's tables, in place, and no code. A symbol that is
 * not listed here stops the build, so that an upgrade of FFmpeg cannot bring one in unseen.
 */
final class Retarget {
  private static final Pattern TOO_NEW =
      Pattern.compile("GLIBC_2[.](29|[3-9].)|GLIBCXX_3[.]4[.](2[5-9]|[3-9].)");
  private static final Pattern SAME_IN_OLD_GLIBC =
      Pattern.compile(
          """
          exp2? | log2? | pow | hypot | dl(open|close|sym|error|addr)
          | sem_(init|destroy|post|wait|trywait|timedwait)
          | pthread_(create|join|cancel|once|key_(create|delete)|[gs]etspecific|mutex_trylock
            | rwlock_(init|destroy|rdlock|wrlock|unlock) | attr_[gs]etstacksize
            | condattr_setclock | set(affinity|name)_np)""",
          Pattern.COMMENTS);
  private static final Pattern IN_SHIM =
      Pattern.compile(
          """
          [fl]?stat(64)? | __libc_single_threaded | _ZSt28__throw_bad_array_new_lengthv
          | _ZNSt7__cxx11(18basic_|19basic_o)stringstreamIcSt11char_traitsIcESaIcEEC1Ev""",
          Pattern.COMMENTS);
  private static final Pattern GRAPHICS_LIBRARY = Pattern.compile("lib(va|va-drm|drm)[.]so[.]2");
  private static final Pattern GRAPHICS_FUNCTION = Pattern.compile("(va|drm)[A-Z].*");

  /** It is written over the name of a dropped version, none of which is shorter. */
  private static final String SHIM = "libshim.so";

  // The names and layouts are those of elf.h, for 64 bits.
  private static final int SHT_DYNAMIC = 6;
  private static final int SHT_DYNSYM = 11;
  private static final int SHT_GNU_VERNEED = 0x6ffffffe;
  private static final int SHT_GNU_VERSYM = 0x6fffffff;
  private static final long DT_NEEDED = 1;
  private static final long DT_VERNEEDNUM = 0x6fffffff;
  private static final short VER_NDX_GLOBAL = 1;
  private static final int STB_WEAK = 2;
  private static final int SECTION_BYTES = 64;
  private static final int SYMBOL_BYTES = 24;
  private static final int ENTRY_BYTES = 16;

  /** Elf64_Vernaux. Its name is an offset among the strings. */
  private record Version(int hash, short flags, short index, int name) {}

  /** Elf64_Verneed. */
  private record Need(int file, List<Version> versions) {}

  private final ByteBuffer elf;
  private final ByteBuffer strings;

  private Retarget(byte[] bytes) {
    elf = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    strings = contents(header(elf.getInt(headerOfType(SHT_DYNSYM) + 40)));
  }

  /** Takes a folder, and the relative paths of the libraries to copy there. */
  public static void main(String[] arguments) throws IOException {
    for (String name : List.of(arguments).subList(1, arguments.length)) {
      byte[] bytes = Files.readAllBytes(Path.of(name));
      new Retarget(bytes).retarget();
      Path target = Path.of(arguments[0], name);
      Files.createDirectories(target.getParent());
      Files.write(target, bytes);
      // JavaCPP unpacks a library again if its time differs, even while another server loads it.
      Files.setLastModifiedTime(target, Files.getLastModifiedTime(Path.of(name)));
    }
  }

  private void retarget() {
    Map<Short, Version> dropped = new HashMap<>();
    List<Need> kept = new ArrayList<>();
    for (Need need : readNeeds()) {
      List<Version> versions = new ArrayList<>();
      for (Version version : need.versions) {
        if (is(TOO_NEW, version.name) || is(GRAPHICS_LIBRARY, need.file)) {
          dropped.put(version.index, version);
        } else {
          versions.add(version);
        }
      }
      if (!versions.isEmpty()) {
        kept.add(new Need(need.file, versions));
      }
    }
    loosenSymbols(dropped);
    writeNeeds(kept);
    int shim =
        dropped.values().stream()
            .filter(version -> is(TOO_NEW, version.name))
            .findFirst()
            .orElseThrow()
            .name;
    strings.put(shim, (SHIM + "\0").getBytes(US_ASCII));
    writeDynamic(shim, kept.size());
  }

  private List<Need> readNeeds() {
    ByteBuffer table = section(SHT_GNU_VERNEED);
    List<Need> needs = new ArrayList<>();
    int count = elf.getInt(headerOfType(SHT_GNU_VERNEED) + 44);
    for (int at = 0; needs.size() < count; at += table.getInt(at + 12)) {
      List<Version> versions = new ArrayList<>();
      int next = at + table.getInt(at + 8);
      while (versions.size() < table.getShort(at + 2)) {
        table.position(next);
        versions.add(
            new Version(table.getInt(), table.getShort(), table.getShort(), table.getInt()));
        next += table.getInt();
      }
      needs.add(new Need(table.getInt(at + 4), versions));
    }
    return needs;
  }

  private void writeNeeds(List<Need> needs) {
    ByteBuffer table = section(SHT_GNU_VERNEED);
    for (Need need : needs) {
      int count = need.versions.size();
      table.putShort((short) 1).putShort((short) count).putInt(need.file).putInt(ENTRY_BYTES);
      table.putInt(need.equals(needs.getLast()) ? 0 : ENTRY_BYTES * (1 + count));
      for (Version version : need.versions) {
        table.putInt(version.hash).putShort(version.flags).putShort(version.index);
        table
            .putInt(version.name)
            .putInt(version.equals(need.versions.getLast()) ? 0 : ENTRY_BYTES);
      }
    }
    elf.putInt(headerOfType(SHT_GNU_VERNEED) + 44, needs.size());
  }

  private void loosenSymbols(Map<Short, Version> dropped) {
    ByteBuffer symbols = section(SHT_DYNSYM);
    ByteBuffer versions = section(SHT_GNU_VERSYM);
    for (int i = 0; i < symbols.limit() / SYMBOL_BYTES; i++) {
      int at = i * SYMBOL_BYTES;
      int name = symbols.getInt(at);
      boolean isUndefined = symbols.getShort(at + 6) == 0;
      boolean losesVersion = dropped.containsKey(versions.getShort(2 * i));
      if (losesVersion) {
        versions.putShort(2 * i, VER_NDX_GLOBAL);
      }
      if (isUndefined && is(GRAPHICS_FUNCTION, name)) {
        symbols.put(at + 4, (byte) (STB_WEAK << 4 | symbols.get(at + 4) & 0xf));
      } else if (losesVersion && !is(SAME_IN_OLD_GLIBC, name) && !is(IN_SHIM, name)) {
        throw new IllegalStateException(
            "FFmpeg needs %s of a later system. If glibc 2.28 has the same, list it here. Otherwise add it to shim.c"
                .formatted(text(name)));
      }
    }
  }

  /** The linker leaves a few spare entries, so there is room for one more. */
  private void writeDynamic(int shim, int needs) {
    ByteBuffer from = ByteBuffer.allocate(section(SHT_DYNAMIC).limit()).order(elf.order());
    from.put(section(SHT_DYNAMIC)).flip();
    ByteBuffer to = section(SHT_DYNAMIC).putLong(DT_NEEDED).putLong(shim);
    long tag;
    do {
      tag = from.getLong();
      long value = from.getLong();
      if (tag != DT_NEEDED || !is(GRAPHICS_LIBRARY, (int) value)) {
        to.putLong(tag).putLong(tag == DT_VERNEEDNUM ? needs : value);
      }
    } while (tag != 0);
    to.put(new byte[to.remaining()]);
  }

  private boolean is(Pattern pattern, int string) {
    return pattern.matcher(text(string)).matches();
  }

  private String text(int string) {
    StringBuilder text = new StringBuilder();
    for (int at = string; strings.get(at) != 0; at++) {
      text.append((char) strings.get(at));
    }
    return text.toString();
  }

  private ByteBuffer section(int type) {
    return contents(headerOfType(type));
  }

  private ByteBuffer contents(int header) {
    return elf.slice((int) elf.getLong(header + 24), (int) elf.getLong(header + 32))
        .order(elf.order());
  }

  private int headerOfType(int type) {
    return IntStream.range(0, elf.getShort(60))
        .map(this::header)
        .filter(header -> elf.getInt(header + 4) == type)
        .findFirst()
        .orElseThrow();
  }

  private int header(int number) {
    return (int) elf.getLong(40) + number * SECTION_BYTES;
  }
}
