# wheel.sh NAME VERSION [METADATA]: makes an empty wheel in wheels/.
info="$1-$2.dist-info"
mkdir -p wheels "$info"
printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s\n' "$1" "$2" "$3" > "$info/METADATA"
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > "$info/WHEEL"
touch "$info/RECORD"
python -m zipfile -c "wheels/$1-$2-py3-none-any.whl" "$info"
rm -r "$info"
