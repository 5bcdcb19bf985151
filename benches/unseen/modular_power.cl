// Fermat's test to base 3 of each odd number in a range.
kernel void modular_power(global uchar *is_probably_prime, uint first)
{
    const uint n = first + 2 * get_global_id(0);
    ulong result = 1, base = 3;
    for (uint exponent = n - 1; exponent; exponent >>= 1) {
        if (exponent & 1)
            result = result * base % n;
        base = base * base % n;
    }
    is_probably_prime[get_global_id(0)] = result == 1;
}
