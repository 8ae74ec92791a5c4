/** Counts from the first argument up to, but not including, the second. */
public class Counter {
    public static void main(String[] bounds) {
        int end = Integer.parseInt(bounds[1]);
        for (int number = Integer.parseInt(bounds[0]); number < end; number++) {
            System.out.println(number);
        }
    }
}
