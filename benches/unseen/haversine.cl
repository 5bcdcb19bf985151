// The distance and bearing from each place to one other.
kernel void haversine(global const float2 *place, global float2 *course, float latitude, float longitude)
{
    const float2 p = place[get_global_id(0)];
    const float north = sin((p.x - latitude) / 2), east = sin((p.y - longitude) / 2);
    const float h = north * north + cos(p.x) * cos(latitude) * east * east;
    const float bearing = atan2(sin(p.y - longitude), tan(p.x) * cos(latitude) - sin(latitude) * cos(p.y - longitude));
    course[get_global_id(0)] = (float2)(12742 * asin(sqrt(h)), bearing);
}
