// Edit distance between each 32-letter word and one pattern, with one row of the table in private memory.
#define LENGTH 32

kernel void levenshtein(global const uchar *words, constant uchar *pattern, global int *distance)
{
    global const uchar *word = words + get_global_id(0) * LENGTH;
    int row[LENGTH + 1];
    for (int j = 0; j <= LENGTH; j++)
        row[j] = j;
    for (int i = 1; i <= LENGTH; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= LENGTH; j++) {
            const int above = row[j];
            row[j] = min(min(above, row[j - 1]) + 1, diagonal + (word[i - 1] != pattern[j - 1]));
            diagonal = above;
        }
    }
    distance[get_global_id(0)] = row[LENGTH];
}
