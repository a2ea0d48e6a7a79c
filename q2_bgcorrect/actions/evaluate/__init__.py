"""Does a correction help?"""
